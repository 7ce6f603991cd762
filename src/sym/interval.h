// Arithmetic on ranges. A bound that overflows becomes unbounded.
#pragma once

#include "sym/expr.h"

namespace onnxsmith::sym {

inline constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
inline constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();

Range sum(Range a, Range b);
Range product(Range a, Range b);
/// Of the quotient that is rounded down, wherever the divisor is not 0.
Range quotient(Range a, Range b);
Range hull(Range a, Range b);
/// Ranges that do not meet describe a run that fails; then it gives `a`.
Range intersection(Range a, Range b);
inline bool contains(Range outer, Range inner) {
  return outer.min <= inner.min && inner.max <= outer.max;
}

/// The same expression, of which the caller knows more: a size that a node has produced is not
/// negative, whatever its formula allows. Only what is computed from the result shares that fact.
Expr narrowed(const Expr& expr, Range range);

}  // namespace onnxsmith::sym
