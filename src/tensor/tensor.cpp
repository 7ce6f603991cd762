#include "tensor/tensor.h"

#include <cmath>
#include <cstring>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "tensor/convert.h"
#include "tensor/recipe.h"
#include "tensor/recipes.h"
#include "tensor/scalars.h"

namespace onnxsmith {
namespace {

/// Keeps sizes in bits, and sums of a few of them, within 64 bits.
constexpr int64_t kMostElements = int64_t{1} << 54;

class Strings final : public Recipe {
 public:
  Strings(Ints dims, std::vector<std::string> values)
      : Recipe(DType::String, std::move(dims)), values(std::move(values)) {}

  void read(int64_t, int64_t, std::byte*) const override { fail("strings have no raw bytes"); }
  Tensor reshaped(Ints to) const override { return Tensor::strings(std::move(to), values); }

  const std::vector<std::string> values;
};

uint64_t bytes_needed(DType dtype, const Ints& dims) {
  if (bits(dtype) == 0) fail("a tensor of type {} cannot be made from raw bytes", name(dtype));
  const int64_t size = element_count(dims);
  if (size > kMostElements) fail("a tensor of dimensions {} is too large", to_string(dims));
  return (size * bits(dtype) + 7) / 8;
}

/// New memory, aligned for any element, that `fill` writes.
template <typename Fill>
Buffer filled_buffer(uint64_t size, const Fill& fill) {
  std::shared_ptr<std::byte[]> memory;
  try {
    memory = tensor::scratch(static_cast<int64_t>(size));
  } catch (const std::bad_alloc&) {
    fail("a tensor of {} does not fit in memory", human_bytes(size));
  }
  fill(memory.get());
  return {.bytes = {memory.get(), size}, .owner = memory};
}

void check_arithmetic(DType dtype) {
  if (!is_arithmetic(dtype)) fail("{} values cannot be used as numbers here", name(dtype));
}

void check_count(const Ints& dims, size_t count) {
  if (std::cmp_not_equal(element_count(dims), count)) {
    fail("{} values do not fill a tensor of dimensions {}", count, to_string(dims));
  }
}

template <typename T>
Tensor from_values(DType dtype, Ints dims, std::span<const T> values) {
  check_arithmetic(dtype);
  check_count(dims, values.size());
  Buffer data = filled_buffer(bytes_needed(dtype, dims), [&](std::byte* out) {
    tensor::convert(kDTypeOf<T>, std::as_bytes(values).data(), dtype, out, values.size());
  });
  return tensor::make_stored(dtype, std::move(dims), std::move(data));
}

template <typename T>
std::vector<T> to_values(const Tensor& x) {
  check_arithmetic(x.dtype());
  const Buffer data = x.bytes();
  std::vector<T> values(x.size());
  tensor::convert(x.dtype(), data.bytes.data(), kDTypeOf<T>,
                  std::as_writable_bytes(std::span(values)).data(), values.size());
  return values;
}

/// Compares a short prefix first, because tensors that differ nearly always differ there.
bool same_bytes(const Tensor& a, const Tensor& b) {
  constexpr int64_t kPrefixLength = 16;
  const int64_t width = a.recipe()->width;
  const int64_t length = static_cast<int64_t>(a.byte_size()) / width;
  const int64_t block = tensor::block_length(*a.recipe(), tensor::kBlockBytes / 4 / width);
  for (int64_t at = 0, step = kPrefixLength; at < length; at += step, step = block - at % block) {
    const int64_t count = std::min(step, length - at);
    const tensor::Scratch both = tensor::scratch(2 * count * width);
    a.recipe()->read(at, count, both.get());
    b.recipe()->read(at, count, both.get() + count * width);
    if (std::memcmp(both.get(), both.get() + count * width, count * width) != 0) return false;
  }
  return true;
}

}  // namespace

int64_t element_count(std::span<const int64_t> dims) {
  int64_t product = 1;
  bool overflows = false;
  bool empty = false;
  for (const int64_t dim : dims) {
    if (dim < 0) fail("the dimensions {} include a negative one", to_string(dims));
    empty |= dim == 0;
    overflows |= __builtin_mul_overflow(product, dim, &product);
  }
  if (overflows && !empty) fail("a tensor of dimensions {} is too large", to_string(dims));
  return empty ? 0 : product;
}

Recipe::Recipe(DType dtype, Ints dims)
    : dtype(dtype),
      dims(std::move(dims)),
      size(element_count(this->dims)),
      width(std::max(bits(dtype) / 8, 1)) {
  if (size > kMostElements) fail("a tensor of dimensions {} is too large", to_string(this->dims));
}

void Recipe::add_operand(const Tensor& operand) {
  const Recipe& recipe = *operand.recipe();
  grain = std::max(grain, recipe.grain);
  steps += recipe.steps;
  depth = std::max(depth, recipe.depth + 1);
}

Tensor::Tensor() {
  static const Tensor empty = tensor::make_stored(DType::Float32, {0}, {});
  recipe_ = empty.recipe_;
}

Tensor::Tensor(std::shared_ptr<const Recipe> recipe) : recipe_(std::move(recipe)) {}

Tensor Tensor::view(DType dtype, Ints dims, Buffer data) {
  if (const uint64_t needed = bytes_needed(dtype, dims); needed != data.bytes.size()) {
    fail("a tensor of {}{} needs {} bytes, but has {}", name(dtype), to_string(dims), needed,
         data.bytes.size());
  }
  return tensor::make_stored(dtype, std::move(dims), std::move(data));
}

Tensor Tensor::strided(DType dtype, Ints dims, Ints strides, int64_t offset, Buffer data) {
  if (!tensor::can_rearrange(dtype)) fail("a tensor of type {} cannot have strides", name(dtype));
  if (strides.size() != dims.size()) {
    fail("the strides {} do not fit the dimensions {}", to_string(strides), to_string(dims));
  }
  if (bytes_needed(dtype, dims) == 0) return tensor::make_stored(dtype, std::move(dims), {});

  tensor::Layout layout{.offset = offset};
  int64_t first = offset;
  int64_t last = offset;
  bool overflows = false;
  for (size_t i = 0; i < dims.size(); ++i) {
    int64_t reach = 0;
    int64_t& end = strides[i] < 0 ? first : last;
    overflows |= __builtin_mul_overflow(dims[i] - 1, strides[i], &reach);
    overflows |= __builtin_add_overflow(end, reach, &end);
    layout.axes.push_back({dims[i], strides[i]});
  }
  if (overflows || first < 0 || last >= std::ssize(data.bytes) / (bits(dtype) / 8)) {
    fail("a tensor of {}{} with strides {} and offset {} lies outside its {} bytes", name(dtype),
         to_string(dims), to_string(strides), offset, data.bytes.size());
  }
  return tensor::make_strided(dtype, std::move(dims), layout, std::move(data));
}

Tensor Tensor::copy_of(DType dtype, Ints dims, Bytes data) {
  const auto copy = [&](std::byte* out) { std::copy(data.begin(), data.end(), out); };
  return view(dtype, std::move(dims), filled_buffer(data.size(), copy));
}

Tensor Tensor::strings(Ints dims, std::vector<std::string> values) {
  check_count(dims, values.size());
  return Tensor(std::make_shared<Strings>(std::move(dims), std::move(values)));
}

Tensor Tensor::from_ints(DType dtype, Ints dims, std::span<const int64_t> values) {
  return from_values(dtype, std::move(dims), values);
}

Tensor Tensor::from_doubles(DType dtype, Ints dims, std::span<const double> values) {
  return from_values(dtype, std::move(dims), values);
}

DType Tensor::dtype() const { return recipe_->dtype; }
const Ints& Tensor::dims() const { return recipe_->dims; }
int64_t Tensor::size() const { return recipe_->size; }

uint64_t Tensor::byte_size() const {
  if (dtype() != DType::String) return (size() * bits(dtype()) + 7) / 8;
  uint64_t total = 0;
  for (const std::string& value : to_strings()) total += value.size();
  return total;
}

std::optional<Buffer> Tensor::stored() const { return recipe_->stored(); }

Buffer Tensor::bytes() const {
  if (auto data = stored()) return *std::move(data);
  const int64_t block = tensor::block_length(*recipe_, tensor::kBlockBytes / recipe_->width);
  return filled_buffer(byte_size(), [&](std::byte* out) {
    parallel_for((size() + block - 1) / block, [&](size_t index, size_t) {
      if (index > 0) check_interrupt();
      const int64_t first = static_cast<int64_t>(index) * block;
      recipe_->read(first, std::min(block, size() - first), out + first * recipe_->width);
    });
  });
}

void Tensor::read(uint64_t offset, std::span<std::byte> out) const {
  const uint64_t width = recipe_->width;
  if (offset > byte_size() || out.size() > byte_size() - offset || offset % width != 0 ||
      out.size() % width != 0) {
    fail("{} bytes at offset {} are no whole elements of {}", out.size(), offset, to_string(*this));
  }
  if (out.empty()) return;
  recipe_->read(static_cast<int64_t>(offset / width), static_cast<int64_t>(out.size() / width),
                out.data());
}

Ints Tensor::to_ints() const { return to_values<int64_t>(*this); }
std::vector<double> Tensor::to_doubles() const { return to_values<double>(*this); }

const std::vector<std::string>& Tensor::to_strings() const {
  if (dtype() != DType::String) fail("{} holds no strings", to_string(*this));
  return static_cast<const Strings&>(*recipe_).values;
}

std::optional<double> Tensor::uniform_value() const {
  if (!is_arithmetic(dtype()) || size() == 0) return std::nullopt;
  std::byte first[8];
  std::byte wide[8];
  recipe_->read(0, 1, first);
  tensor::convert(dtype(), first, DType::Float64, wide, 1);
  const auto value = tensor::load<double>(wide, 0);
  if (is_integer(dtype()) && std::abs(value) >= 0x1p53) {
    // The largest integers round up to a power of two, which would saturate back to them.
    if (value >= highest(dtype())) return std::nullopt;
    std::byte back[8];
    tensor::convert(DType::Float64, wide, dtype(), back, 1);
    if (std::memcmp(first, back, sizeof back) != 0) return std::nullopt;
  }
  if (size() == 1) return value;
  const Buffer element{.bytes = Bytes(first, recipe_->width)};
  if (*this != tensor::make_strided(dtype(), dims(), {.axes = {{size(), 0}}}, element)) {
    return std::nullopt;
  }
  return value;
}

uint64_t Tensor::fingerprint() const {
  uint64_t hash = code(dtype());
  const auto mix = [&hash](uint64_t word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 32;
  };
  for (const int64_t dim : dims()) mix(dim);
  if (dtype() == DType::String) {
    for (const std::string& value : to_strings()) mix(std::hash<std::string>()(value));
    return hash;
  }

  // Small tensors are read whole, as masks and indices may differ in few places. In large ones,
  // each sample costs a page fault.
  constexpr int64_t kWholeBytes = 4096;
  constexpr int64_t kSampleLength = 16;
  std::byte sample[kWholeBytes];
  const auto mix_range = [&](int64_t first, int64_t count) {
    recipe_->read(first, count, sample);
    mix(std::hash<std::string_view>()(
        {reinterpret_cast<const char*>(sample), static_cast<size_t>(count * recipe_->width)}));
  };
  const int64_t length = static_cast<int64_t>(byte_size()) / recipe_->width;
  if (length * recipe_->width > kWholeBytes) {
    mix_range(0, kSampleLength);
    mix_range(length / 2, kSampleLength);
  } else if (length > 0) {
    mix_range(0, length);
  }
  return hash;
}

bool operator==(const Tensor& a, const Tensor& b) {
  if (a.recipe_ == b.recipe_) return true;
  if (a.dtype() != b.dtype() || a.dims() != b.dims()) return false;
  if (a.dtype() == DType::String) return a.to_strings() == b.to_strings();
  return a.recipe_->same_as(*b.recipe_) || same_bytes(a, b);
}

std::string to_string(const Tensor& tensor) {
  return formatted("{}{}", name(tensor.dtype()), to_string(tensor.dims()));
}

}  // namespace onnxsmith
