// The vectorized loops of this layer. No pointer needs to be aligned.
#pragma once

#include <cstddef>
#include <cstdint>

namespace onnxsmith::tensor {

enum class Arithmetic : uint8_t { Add, Subtract, Multiply, Divide };

/// A matrix to copy. Strides count elements; the columns of the copy are adjacent.
struct Plane {
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
  int64_t out_row_stride;
};

struct Kernels {
  using Convert = void (*)(const std::byte* in, std::byte* out, size_t count);
  /// `out` may be one of the operands.
  using Combine = void (*)(Arithmetic, const std::byte* a, const std::byte* b, std::byte* out,
                           size_t count);

  /// Elements are `width` bytes wide: 1, 2, 4 or 8.
  void (*copy_plane)(size_t width, const Plane&, const std::byte* in, std::byte* out);
  Combine combine_floats;
  Combine combine_doubles;
  Convert float_to_half;
  Convert half_to_float;
  Convert float_to_bfloat;
  Convert bfloat_to_float;
};

/// The best that this processor runs.
const Kernels& kernels();

}  // namespace onnxsmith::tensor
