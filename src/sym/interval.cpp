#include "sym/interval.h"

#include <algorithm>

namespace onnxsmith::sym {
namespace {

using Wide = __int128_t;
constexpr Wide kInfinity = Wide{1} << 126;

Wide lower(Range range) { return range.min == kLowest ? -kInfinity : range.min; }
Wide upper(Range range) { return range.max == kHighest ? kInfinity : range.max; }
bool is_infinite(Wide bound) { return bound == kInfinity || bound == -kInfinity; }

int64_t saturated(Wide bound) {
  if (bound <= kLowest) return kLowest;
  return bound >= kHighest ? kHighest : static_cast<int64_t>(bound);
}

Wide times(Wide a, Wide b) {
  if (a == 0 || b == 0) return 0;
  if (is_infinite(a) || is_infinite(b)) return (a < 0) == (b < 0) ? kInfinity : -kInfinity;
  return a * b;
}

/// `b` is positive.
Wide divided(Wide a, Wide b) {
  if (is_infinite(a)) return a;
  return a / b - (a % b < 0 ? 1 : 0);
}

}  // namespace

Range sum(Range a, Range b) {
  return {a.min == kLowest || b.min == kLowest ? kLowest : saturated(Wide{a.min} + b.min),
          a.max == kHighest || b.max == kHighest ? kHighest : saturated(Wide{a.max} + b.max)};
}

Range product(Range a, Range b) {
  const auto [least, most] = std::minmax({times(lower(a), lower(b)), times(lower(a), upper(b)),
                                          times(upper(a), lower(b)), times(upper(a), upper(b))});
  return {saturated(least), saturated(most)};
}

Range quotient(Range a, Range b) {
  if (b.min < 0 || b.max <= 0) return {};
  const Wide smallest = std::max<int64_t>(b.min, 1);
  return {saturated(divided(lower(a), a.min < 0 ? smallest : upper(b))),
          saturated(divided(upper(a), a.max < 0 ? upper(b) : smallest))};
}

Range hull(Range a, Range b) { return {std::min(a.min, b.min), std::max(a.max, b.max)}; }

Range intersection(Range a, Range b) {
  const Range both = {std::max(a.min, b.min), std::min(a.max, b.max)};
  return both.min <= both.max ? both : a;
}

}  // namespace onnxsmith::sym
