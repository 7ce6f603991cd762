// Running totals along an axis.
#pragma once

#include <cstdint>

#include "emit/array.h"

namespace onnxsmith::emit {

/// An associative operation, in two forms.
struct Fold {
  Array (*combine)(const Array& earlier, const Array& later);
  /// Folds one axis away.
  Array (*reduce)(const Array& x, int64_t axis);
};

/// `identity` changes nothing when it is combined. A fixed length n takes log2(n) steps; a dynamic
/// one takes a single step, with n times the memory.
Array scan(const Array& x, int64_t axis, Fold fold, const Operand& identity);

Array cumulative_sum(const Array& x, int64_t axis);
Array cumulative_product(const Array& x, int64_t axis);

}  // namespace onnxsmith::emit
