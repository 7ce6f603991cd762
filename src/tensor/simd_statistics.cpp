// Highway compiles this file once for each instruction set.
#include "tensor/simd_statistics.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "tensor/scalars.h"
#include "tensor/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor/simd_statistics.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "tensor/simd_vectors.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace onnxsmith::tensor::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;
using One = hn::CappedTag<float, 1>;
constexpr size_t kLanes = hn::MaxLanes(Floats());
/// Sums stay in float32 for this many elements, and then go on in float64.
constexpr size_t kRun = 4096;

// Each loop takes whole vectors of `D`. It runs on the widest, and then on single elements.

template <class D>
HWY_INLINE Moments moments_of(D d, const std::byte* in, size_t first, size_t end) {
  auto low = hn::Inf(d);
  auto high = hn::Neg(low);
  auto sum = hn::Zero(d);
  auto squares = sum;
  for (size_t at = first; at < end; at += hn::Lanes(d)) {
    const auto x = load_vector(d, in, at);
    low = hn::Min(low, x);
    high = hn::Max(high, x);
    sum = hn::Add(sum, x);
    squares = hn::MulAdd(x, x, squares);
  }
  return {hn::ReduceMin(d, low), hn::ReduceMax(d, high), hn::ReduceSum(d, sum),
          hn::ReduceSum(d, squares)};
}

Moments moments(const std::byte* in, size_t count) {
  const size_t whole = count - count % kLanes;
  Moments all = moments_of(One(), in, whole, count);
  for (size_t at = 0; at < whole; at += kRun)
    all.add(moments_of(Floats(), in, at, std::min(at + kRun, whole)));
  return all;
}

template <class D>
HWY_INLINE void add_column(D d, const std::byte* in, size_t rows, size_t columns, size_t column,
                           const ColumnSums& sums) {
  auto low = hn::LoadU(d, sums.low + column);
  auto high = hn::LoadU(d, sums.high + column);
  auto sum = hn::LoadU(d, sums.sum + column);
  auto squares = hn::LoadU(d, sums.squares + column);
  for (size_t row = 0; row < rows; ++row) {
    const auto x = load_vector(d, in, row * columns + column);
    low = hn::Min(low, x);
    high = hn::Max(high, x);
    sum = hn::Add(sum, x);
    squares = hn::MulAdd(x, x, squares);
  }
  hn::StoreU(low, d, sums.low + column);
  hn::StoreU(high, d, sums.high + column);
  hn::StoreU(sum, d, sums.sum + column);
  hn::StoreU(squares, d, sums.squares + column);
}

void add_columns(const std::byte* in, size_t rows, size_t columns, const ColumnSums& sums) {
  constexpr size_t kRowsAtOnce = 4;
  for (size_t row = 0; row < rows; row += kRowsAtOnce) {
    const std::byte* strip = in + row * columns * sizeof(float);
    const size_t height = std::min(kRowsAtOnce, rows - row);
    size_t at = 0;
    for (; at + kLanes <= columns; at += kLanes)
      add_column(Floats(), strip, height, columns, at, sums);
    for (; at < columns; ++at) add_column(One(), strip, height, columns, at, sums);
  }
}

/// Writes each element's place in the tables.
template <class D>
HWY_INLINE Moments find_bins(D d, const std::byte* in, size_t count, uint32_t* places) {
  const hn::RebindToUnsigned<D> words;
  const auto table = hn::Mul(hn::And(hn::Iota(words, 0), hn::Set(words, kHistogramTables - 1)),
                             hn::Set(words, kTableStride));
  auto low = hn::Inf(d);
  auto high = hn::Neg(low);
  for (size_t at = 0; at < count; at += hn::Lanes(d)) {
    const auto x = load_vector(d, in, at);
    const auto finite = hn::IfThenElseZero(hn::Lt(hn::Abs(x), hn::Inf(d)), x);
    low = hn::Min(low, finite);
    high = hn::Max(high, finite);
    const auto bin = hn::ShiftRight<Histogram::kDroppedBits>(hn::BitCast(words, x));
    hn::StoreU(hn::Add(bin, table), words, places + at);
  }
  return {.low = hn::ReduceMin(d, low), .high = hn::ReduceMax(d, high)};
}

Moments count(const std::byte* in, size_t count, uint32_t* tables) {
  std::array<uint32_t, 256> places;
  Moments extremes;
  for (size_t at = 0; at < count; at += places.size()) {
    const size_t length = std::min(places.size(), count - at);
    const std::byte* run = in + at * sizeof(float);
    extremes.add(length % kLanes == 0 ? find_bins(Floats(), run, length, places.data())
                                      : find_bins(One(), run, length, places.data()));
#pragma GCC unroll 8
    for (size_t i = 0; i < length; ++i) ++tables[places[i]];
  }
  return extremes;
}

template <class D>
HWY_INLINE Difference difference_of(D d, const std::byte* expected, const std::byte* actual,
                                    size_t first, size_t end) {
  auto squared_error = hn::Zero(d);
  auto squared_expected = squared_error;
  auto largest_error = squared_error;
  auto largest_expected = squared_error;
  for (size_t at = first; at < end; at += hn::Lanes(d)) {
    const auto wanted = load_vector(d, expected, at);
    const auto error = hn::Sub(load_vector(d, actual, at), wanted);
    squared_error = hn::MulAdd(error, error, squared_error);
    squared_expected = hn::MulAdd(wanted, wanted, squared_expected);
    largest_error = hn::Max(largest_error, hn::Abs(error));
    largest_expected = hn::Max(largest_expected, hn::Abs(wanted));
  }
  return {hn::ReduceSum(d, squared_error), hn::ReduceSum(d, squared_expected),
          hn::ReduceMax(d, largest_error), hn::ReduceMax(d, largest_expected)};
}

Difference difference(const std::byte* expected, const std::byte* actual, size_t count) {
  const size_t whole = count - count % kLanes;
  Difference all = difference_of(One(), expected, actual, whole, count);
  for (size_t at = 0; at < whole; at += kRun)
    all.add(difference_of(Floats(), expected, actual, at, std::min(at + kRun, whole)));
  return all;
}

Peaks peaks(const std::byte* in, size_t count) {
  const Floats d;
  auto single = hn::Zero(d);
  auto pair = single;
  size_t at = 0;
  for (; kLanes > 1 && at + kLanes < count; at += kLanes) {
    const auto x = load_vector(d, in, at);
    single = hn::Max(single, hn::Abs(x));
    pair = hn::Max(pair, hn::Abs(hn::Add(x, load_vector(d, in, at + 1))));
  }
  // Odd lanes hold sums across two pairs.
  Peaks found{hn::ReduceMax(d, single), hn::ReduceMax(d, hn::DupEven(pair))};
  for (; at < count; ++at) {
    const float x = load<float>(in, at);
    found.single = std::max(found.single, std::abs(x));
    if (at % 2 == 1) found.pair = std::max(found.pair, std::abs(x + load<float>(in, at - 1)));
  }
  return found;
}

template <bool kWeighted, class D>
HWY_INLINE double round_run(D d, const std::byte* in, size_t first, size_t end,
                            const Rounding& rounding, std::byte* out) {
  const hn::Rebind<int8_t, D> narrow;
  const auto scale = hn::Set(d, rounding.scale);
  const auto inverse = hn::Set(d, 1 / rounding.scale);
  const auto limit = hn::Set(d, rounding.limit);
  // In a sum with 1.5 * 2^23, the last bits are the nearest integer in two's complement.
  const auto shifter = hn::Set(d, 0x1.8p23F);
  const float* const weights = rounding.weights;
  auto sum = hn::Zero(d);
  for (size_t at = first; at < end; at += hn::Lanes(d)) {
    // The next row is read twice too, and the first reading should not have to wait for it.
    __builtin_prefetch(in + (end + at) * sizeof(float));
    const auto x = load_vector(d, in, at);
    const auto shifted = hn::Add(hn::Clamp(hn::Mul(x, inverse), hn::Neg(limit), limit), shifter);
    const auto bytes = hn::TruncateTo(hn::RebindToUnsigned<decltype(narrow)>(),
                                      hn::BitCast(hn::RebindToUnsigned<D>(), shifted));
    store_vector(narrow, out, at, hn::BitCast(narrow, bytes));
    const auto error = hn::NegMulAdd(hn::Sub(shifted, shifter), scale, x);
    sum = hn::Add(sum, hn::Mul(error, kWeighted ? hn::LoadU(d, weights + at) : error));
  }
  return hn::ReduceSum(d, sum);
}

template <bool kWeighted>
double round_all(const std::byte* in, size_t count, const Rounding& rounding, std::byte* out) {
  const size_t whole = count - count % kLanes;
  return round_run<kWeighted>(Floats(), in, 0, whole, rounding, out) +
         round_run<kWeighted>(One(), in, whole, count, rounding, out);
}

double round(const std::byte* in, size_t count, const Rounding& rounding, std::byte* out) {
  return rounding.weights != nullptr ? round_all<true>(in, count, rounding, out)
                                     : round_all<false>(in, count, rounding, out);
}

[[maybe_unused]] constexpr StatisticsKernels kKernels = {moments,    add_columns, count,
                                                         difference, peaks,       round};

}  // namespace
}  // namespace onnxsmith::tensor::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxsmith::tensor {

const StatisticsKernels& statistics_kernels() { return ONNXSMITH_BEST_OF(kKernels); }

}  // namespace onnxsmith::tensor
#endif
