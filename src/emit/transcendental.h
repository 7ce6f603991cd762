// Functions of floats that ONNX lacks, or that ONNX Runtime lacks for float64. Each keeps its
// relative accuracy where the obvious formula would cancel.
#pragma once

#include "emit/array.h"

namespace onnxsmith::emit {

/// `op` is any operator of one float input and no attributes: Erf, Tan, Asinh, ...
Array real_function(Op op, const Array& x);

// These take float32 or float64.

Array log1p(const Array& x);
Array expm1(const Array& x);
Array erfc(const Array& x);
/// exp(x * x) * erfc(x), for x that is not negative.
Array scaled_erfc(const Array& x);
/// The polynomial that interpolates `function` on [-1, 1], to the precision of `t`'s type if the
/// function is smooth: `terms` Chebyshev terms for float32, and more for float64.
Array approximate(const Array& t, int terms, long double (*function)(long double));

}  // namespace onnxsmith::emit
