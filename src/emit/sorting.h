#pragma once

#include <cstdint>

#include "emit/array.h"

namespace onnxsmith::emit {

struct Ranked {
  Array values;
  Array indices;
};

/// The `count` largest or smallest elements along an axis, in that order. Equal ones keep their
/// order, and NaN is the largest of all.
Ranked top_k(const Array& x, int64_t axis, const Expr& count, bool largest);

}  // namespace onnxsmith::emit
