// Pointwise operators that early opsets lack.
#pragma once

#include "emit/array.h"

namespace onnxsmith::emit {

/// Floats to the nearest integer, and halves to the even one.
Array round_even(const Array& x);

/// `op` is And, Or or Xor, on each bit of two integers or bools.
Array bitwise(Op op, const Array& x, const Array& y);
Array bitwise_not(const Array& x);

/// Zeroes each matrix below (`upper`) or above the diagonal that lies `offset` to the right.
Array triangle(const Array& x, bool upper, const Expr& offset);

}  // namespace onnxsmith::emit
