// Reading and writing at positions that a tensor gives. Axes are not negative. Indices are int32 or
// int64, and count from the end if they are negative.
#pragma once

#include <cstdint>

#include "emit/array.h"

namespace onnxsmith::emit {

/// The indices as int64 that are not negative.
Array wrap_indices(const Array& indices, const Expr& size);
/// Where the true elements of a bool vector are.
Array true_positions(const Array& mask);

/// Replaces the axis by those of `indices`.
Array gather_slices(const Array& x, int64_t axis, const Array& indices);
/// `indices` has the rank of `x`, and is no longer on any other axis.
Array gather_elements(const Array& x, int64_t axis, const Array& indices);

/// What a scatter does with the element that is there. Only `Replace` needs distinct indices. `Max`
/// and `Min` may lose a NaN.
enum class Combine : uint8_t { Replace, Add, Mul, Max, Min };

/// Writes where `gather_slices` reads; `updates` has the shape of its result.
Array scatter_slices(const Array& x, int64_t axis, const Array& indices, const Array& updates,
                     Combine combine = Combine::Replace);
/// Writes where `gather_elements` reads; `updates` has the shape of `indices`.
Array scatter_elements(const Array& x, int64_t axis, const Array& indices, const Array& updates,
                       Combine combine = Combine::Replace);

}  // namespace onnxsmith::emit
