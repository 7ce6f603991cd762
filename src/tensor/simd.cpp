// Highway compiles this file once for each instruction set.
#include "tensor/simd.h"

#include <algorithm>
#include <cstring>

#include "tensor/scalars.h"
#include "tensor/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor/simd.cpp"
// clang-format off
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "tensor/simd_vectors.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace onnxsmith::tensor::HWY_NAMESPACE {
namespace {

template <typename T>
void copy_elements(const Plane& p, int64_t first_row, int64_t first_column, const std::byte* in,
                   std::byte* out) {
  for (int64_t row = first_row; row < p.rows; ++row) {
    for (int64_t column = first_column; column < p.columns; ++column) {
      store(out, row * p.out_row_stride + column,
            load<T>(in, row * p.row_stride + column * p.column_stride));
    }
  }
}

template <typename T>
void repeat_along_rows(const Plane& p, const std::byte* in, std::byte* out) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  if (p.columns < lanes) return copy_elements<T>(p, 0, 0, in, out);
  for (int64_t row = 0; row < p.rows; ++row) {
    const auto value = hn::Set(d, load<T>(in, row * p.row_stride));
    const int64_t start = row * p.out_row_stride;
    const int64_t last = start + p.columns - lanes;
    for (int64_t at = start; at < last; at += lanes) store_vector(d, out, at, value);
    store_vector(d, out, last, value);
  }
}

/// Transposes a square of 16-byte vectors: each round interleaves its two halves.
template <typename T>
HWY_INLINE void transpose_square(const std::byte* in, int64_t in_stride, std::byte* out,
                                 int64_t out_stride) {
  constexpr int kSide = 16 / sizeof(T);
  const hn::Full128<T> d;
  hn::Vec<decltype(d)> lines[kSide];
  hn::Vec<decltype(d)> mixed[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) lines[i] = load_vector(d, in, i * in_stride);
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < kSide / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(d, lines[i], lines[i + kSide / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(d, lines[i], lines[i + kSide / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) lines[i] = mixed[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) store_vector(d, out, i * out_stride, lines[i]);
}

/// For a plane whose rows are adjacent in the source. It goes down strips one cache line wide.
template <typename T>
void transpose(const Plane p, const std::byte* in, std::byte* out) {
  constexpr int64_t kWidth = sizeof(T);
  constexpr int64_t kSide = 16 / kWidth;
  constexpr int64_t kStrip = 64 / kWidth;
  const int64_t rows = p.rows / kSide * kSide;
  const int64_t columns = p.columns / kSide * kSide;
  for (int64_t strip = 0; strip < columns; strip += kStrip) {
    const int64_t strip_end = std::min(strip + kStrip, columns);
    const bool looks_ahead = strip + 3 * kStrip <= columns;
    for (int64_t row = 0; row < rows; row += kSide) {
      // The processor cannot follow so many short streams on its own.
      for (int64_t i = 0; looks_ahead && i < kSide; ++i) {
        const int64_t column = strip + 2 * kStrip + row % kStrip + i;
        __builtin_prefetch(in + (column * p.column_stride + row - row % kStrip) * kWidth);
        __builtin_prefetch(out + ((row + i) * p.out_row_stride + strip + 2 * kStrip) * kWidth, 1);
      }
      for (int64_t column = strip; column < strip_end; column += kSide) {
        transpose_square<T>(in + (column * p.column_stride + row) * kWidth, p.column_stride,
                            out + (row * p.out_row_stride + column) * kWidth, p.out_row_stride);
      }
    }
  }
  if (columns < p.columns) copy_elements<T>(p, 0, columns, in, out);
  copy_elements<T>(p, rows, 0, in, out);
}

template <typename T>
void copy_plane_of(const Plane& p, const std::byte* in, std::byte* out) {
  constexpr int64_t kWidth = sizeof(T);
  if (p.column_stride == 0) return repeat_along_rows<T>(p, in, out);
  if (p.column_stride != 1) {
    return p.row_stride == 1 ? transpose<T>(p, in, out) : copy_elements<T>(p, 0, 0, in, out);
  }
  for (int64_t row = 0; row < p.rows; ++row) {
    std::memcpy(out + row * p.out_row_stride * kWidth, in + row * p.row_stride * kWidth,
                p.columns * kWidth);
  }
}

void copy_plane(size_t width, const Plane& plane, const std::byte* in, std::byte* out) {
  if (width == 1) return copy_plane_of<uint8_t>(plane, in, out);
  if (width == 2) return copy_plane_of<uint16_t>(plane, in, out);
  if (width == 4) return copy_plane_of<uint32_t>(plane, in, out);
  copy_plane_of<uint64_t>(plane, in, out);
}

template <Arithmetic kOperation, class D>
HWY_INLINE void combine_at(D d, const std::byte* a, const std::byte* b, std::byte* out, size_t at) {
  const auto x = load_vector(d, a, at);
  const auto y = load_vector(d, b, at);
  if constexpr (kOperation == Arithmetic::Add) store_vector(d, out, at, hn::Add(x, y));
  if constexpr (kOperation == Arithmetic::Subtract) store_vector(d, out, at, hn::Sub(x, y));
  if constexpr (kOperation == Arithmetic::Multiply) store_vector(d, out, at, hn::Mul(x, y));
  if constexpr (kOperation == Arithmetic::Divide) store_vector(d, out, at, hn::Div(x, y));
}

template <Arithmetic kOperation, typename T>
void combine_with(const std::byte* a, const std::byte* b, std::byte* out, size_t count) {
  const hn::ScalableTag<T> d;
  size_t at = 0;
  for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) combine_at<kOperation>(d, a, b, out, at);
  for (; at < count; ++at) combine_at<kOperation>(hn::CappedTag<T, 1>(), a, b, out, at);
}

template <typename T>
void combine(Arithmetic operation, const std::byte* a, const std::byte* b, std::byte* out,
             size_t count) {
  switch (operation) {
    case Arithmetic::Add:
      return combine_with<Arithmetic::Add, T>(a, b, out, count);
    case Arithmetic::Subtract:
      return combine_with<Arithmetic::Subtract, T>(a, b, out, count);
    case Arithmetic::Multiply:
      return combine_with<Arithmetic::Multiply, T>(a, b, out, count);
    case Arithmetic::Divide:
      return combine_with<Arithmetic::Divide, T>(a, b, out, count);
  }
}

using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Floats>;
using Halves = hn::Rebind<hwy::float16_t, Floats>;
using HalfWords = hn::Rebind<uint16_t, Floats>;
constexpr size_t kLanes = hn::MaxLanes(Floats());
// Without hardware for them, Highway's conversions do not keep infinity and NaN.
constexpr bool kNativeHalves = HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_NEON_WITHOUT_AES;

void float_to_half(const std::byte* in, std::byte* out, size_t count) {
  size_t at = 0;
  for (; kNativeHalves && at + kLanes <= count; at += kLanes) {
    store_vector(Halves(), out, at, hn::DemoteTo(Halves(), load_vector(Floats(), in, at)));
  }
  for (; at < count; ++at) store(out, at, to_half(load<float>(in, at)));
}

void half_to_float(const std::byte* in, std::byte* out, size_t count) {
  size_t at = 0;
  for (; kNativeHalves && at + kLanes <= count; at += kLanes) {
    store_vector(Floats(), out, at, hn::PromoteTo(Floats(), load_vector(Halves(), in, at)));
  }
  for (; at < count; ++at) store(out, at, from_half(load<uint16_t>(in, at)));
}

void float_to_bfloat(const std::byte* in, std::byte* out, size_t count) {
  const Words d;
  size_t at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    const auto word = load_vector(d, in, at);
    const auto upper = hn::ShiftRight<16>(word);
    const auto bias = hn::Add(hn::Set(d, 0x7fff), hn::And(upper, hn::Set(d, 1)));
    const auto is_nan = hn::RebindMask(d, hn::IsNaN(hn::BitCast(Floats(), word)));
    const auto rounded = hn::IfThenElse(is_nan, hn::Or(upper, hn::Set(d, 0x40)),
                                        hn::ShiftRight<16>(hn::Add(word, bias)));
    store_vector(HalfWords(), out, at, hn::TruncateTo(HalfWords(), rounded));
  }
  for (; at < count; ++at) store(out, at, to_bfloat(load<float>(in, at)));
}

void bfloat_to_float(const std::byte* in, std::byte* out, size_t count) {
  size_t at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    const auto word = hn::PromoteTo(Words(), load_vector(HalfWords(), in, at));
    store_vector(Words(), out, at, hn::ShiftLeft<16>(word));
  }
  for (; at < count; ++at) store(out, at, from_bfloat(load<uint16_t>(in, at)));
}

[[maybe_unused]] constexpr Kernels kKernels = {copy_plane,     combine<float>, combine<double>,
                                               float_to_half,  half_to_float,  float_to_bfloat,
                                               bfloat_to_float};

}  // namespace
}  // namespace onnxsmith::tensor::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnxsmith::tensor {

const Kernels& kernels() { return ONNXSMITH_BEST_OF(kKernels); }

}  // namespace onnxsmith::tensor
#endif
