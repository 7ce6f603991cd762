// Loads and stores for the files of loops. It is included once for each instruction set, so it has
// no guard.

HWY_BEFORE_NAMESPACE();
namespace onnxsmith::tensor::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Weights in a file may lie at any address, so vectors move as bytes.
template <class D>
HWY_INLINE hn::Vec<D> load_vector(D d, const std::byte* elements, int64_t index) {
  const std::byte* address = elements + index * static_cast<int64_t>(sizeof(hn::TFromD<D>));
  return hn::BitCast(
      d, hn::LoadU(hn::Repartition<uint8_t, D>(), reinterpret_cast<const uint8_t*>(address)));
}

template <class D>
HWY_INLINE void store_vector(D, std::byte* elements, int64_t index, hn::Vec<D> vector) {
  const hn::Repartition<uint8_t, D> bytes;
  std::byte* address = elements + index * static_cast<int64_t>(sizeof(hn::TFromD<D>));
  hn::StoreU(hn::BitCast(bytes, vector), bytes, reinterpret_cast<uint8_t*>(address));
}

}  // namespace onnxsmith::tensor::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
