// From a view back to nodes: Slice, Transpose and Expand, each at most once, between Reshapes.
#include <algorithm>

#include "base/error.h"
#include "emit/layout.h"
#include "opt/attention/view.h"
#include "opt/layout/rearrangement.h"

namespace onnxsmith::opt::attention {
namespace {

/// An axis of the base, reshaped so that the view keeps one stretch of each.
struct Level {
  Expr size, stride, start, count;
};

struct Plan {
  /// Outermost first.
  std::vector<Level> levels;
  /// The runs that do not repeat, in the base's order, and the Transpose that gives the view's.
  Shape sizes;
  Ints order;
};

/// The positions of the runs, outermost first. Each stride must divide those before it.
std::optional<Ints> by_stride(const Axis& runs) {
  Ints left(runs.size());
  for (size_t i = 0; i < left.size(); ++i) left[i] = static_cast<int64_t>(i);
  Ints sorted;
  while (!left.empty()) {
    const auto innermost = std::ranges::find_if(left, [&](int64_t candidate) {
      return std::ranges::all_of(left, [&](int64_t other) {
        return sym::exact_div(runs[other].stride, runs[candidate].stride).has_value();
      });
    });
    if (innermost == left.end()) return std::nullopt;
    sorted.insert(sorted.begin(), *innermost);
    left.erase(innermost);
  }
  return sorted;
}

/// Takes the level's share from an offset that counts in its strides.
std::optional<Expr> take_start(Expr& offset, const Level& level) {
  Expr start = 0;
  if (const auto outer = sym::exact_div(offset, level.size)) {
    offset = *outer;
  } else if (offset.is_constant() && level.size.is_constant()) {
    start = sym::mod(offset, level.size);
    offset = sym::floor_div(offset, level.size);
  } else {
    std::swap(start, offset);
  }
  const bool fits =
      sym::known_at_most(0, start) && sym::known_at_most(start + level.count, level.size);
  return fits ? std::optional(start) : std::nullopt;
}

std::optional<Plan> plan_of(const View& view) {
  Axis runs = view.runs();
  std::erase_if(runs, [](const Run& run) { return run.stride == 0; });
  const auto sorted = by_stride(runs);
  if (!sorted) return std::nullopt;
  Plan plan = {.order = layout::inverse_order(*sorted)};
  runs = layout::permuted(runs, *sorted);
  for (const Run& run : runs) plan.sizes.push_back(run.size);

  Axis stretches = joined(runs);
  if (stretches.empty() || stretches.back().stride != 1) stretches.push_back({1, 1});
  Expr span = sym::product(view.base->shape());
  for (const Run& stretch : stretches) {
    const auto size = sym::exact_div(span, stretch.stride);
    if (!size) return std::nullopt;
    plan.levels.push_back({.size = *size, .stride = stretch.stride, .count = stretch.size});
    span = stretch.stride;
  }
  Expr offset = view.offset;
  for (size_t i = plan.levels.size(); i-- > 0;) {
    const auto start = take_start(offset, plan.levels[i]);
    if (!start) return std::nullopt;
    plan.levels[i].start = *start;
  }
  return offset == 0 ? std::optional(plan) : std::nullopt;
}

Value* viewed(Builder& b, Value* x, const Shape& shape) {
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    if (!b.can_compute(x->dim(axis))) b.offer_size(x, axis);
  }
  return emit::reshape(b, x, shape);
}

/// Slices the base's own axes where they are the levels that it cuts.
Value* cut(Builder& b, Value* base, const std::vector<Level>& levels) {
  const std::vector<Axis> own_axes = View::of(base).axes;
  std::vector<ops::SliceRange> of_base, of_levels;
  Shape sizes;
  for (const Level& level : levels) {
    sizes.push_back(level.size);
    if (level.count == level.size) continue;
    const Expr end = level.start + level.count;
    of_levels.push_back({std::ssize(sizes) - 1, level.start, end});
    const auto own = std::ranges::find(own_axes, Axis{{level.size, level.stride}});
    if (own != own_axes.end()) of_base.push_back({own - own_axes.begin(), level.start, end});
  }
  if (of_levels.empty()) return base;
  if (of_base.size() == of_levels.size()) return emit::slice(b, base, of_base);
  return emit::slice(b, viewed(b, base, sizes), of_levels);
}

/// The Transpose of the axes of `x` that reorders as `plan` does, if there is one.
std::optional<Ints> order_of_axes(const Value* x, const Plan& plan) {
  std::vector<Ints> groups(plan.sizes.size());
  size_t group = 0;
  Expr product = 1;
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    if (x->dim(axis) != 1 && product == plan.sizes[group] && group + 1 < groups.size()) {
      ++group;
      product = 1;
    }
    groups[group].push_back(axis);
    product = product * x->dim(axis);
  }
  if (group + 1 != groups.size() || product != plan.sizes[group]) return std::nullopt;
  Ints order;
  for (const int64_t run : plan.order)
    order.insert(order.end(), groups[run].begin(), groups[run].end());
  return order;
}

Value* reordered(Builder& b, Value* x, const Plan& plan) {
  if (std::ranges::is_sorted(plan.order)) return x;
  if (const auto order = order_of_axes(x, plan)) return emit::transpose(b, x, *order);
  return emit::transpose(b, viewed(b, x, plan.sizes), plan.order);
}

}  // namespace

bool View::keeps_order() const {
  const auto plan = plan_of(*this);
  return plan && std::ranges::is_sorted(plan->order);
}

bool View::can_build() const { return plan_of(*this).has_value(); }

Value* View::build(Builder& b) const { return build(b, shape()); }

Value* View::build(Builder& b, const Shape& shape) const {
  const auto plan = plan_of(*this);
  if (!plan) unsupported("no Slice and Transpose give this arrangement of {}", quote(base->name));
  Value* x = reordered(b, cut(b, base, plan->levels), *plan);

  Shape once, repeated;
  for (const Axis& axis : axes) {
    const bool is_mixed =
        !only_repeats(axis) && std::ranges::count(axis, Expr(0), &Run::stride) > 0;
    const Axis whole = {{size_of(axis), only_repeats(axis) ? 0 : 1}};
    for (const Run& run : is_mixed ? axis : whole) {
      once.push_back(run.stride == 0 ? 1 : run.size);
      repeated.push_back(run.size);
    }
  }
  if (once != repeated) x = emit::expand(b, viewed(b, x, once), repeated);
  return viewed(b, x, shape);
}

}  // namespace onnxsmith::opt::attention
