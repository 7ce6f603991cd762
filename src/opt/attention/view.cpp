#include "opt/attention/view.h"

#include <algorithm>

#include "opt/layout/rearrangement.h"

namespace onnxsmith::opt::attention {

Expr size_of(const Axis& axis) {
  Expr size = 1;
  for (const Run& run : axis) size = size * run.size;
  return size;
}

Axis joined(const Axis& runs) {
  Axis result;
  for (const Run& run : runs) {
    if (run.size == 1) continue;
    if (!result.empty() && result.back().stride == run.size * run.stride) {
      result.back() = {result.back().size * run.size, run.stride};
    } else {
      result.push_back(run);
    }
  }
  return result;
}

bool only_repeats(const Axis& axis) {
  return std::ranges::all_of(axis, [](const Run& run) { return run.stride == 0; });
}

bool spans(const Expr& size, const Expr& wanted) {
  const int64_t most = size.range().max;
  return size == wanted || (most > 1 && size == sym::min(wanted, most));
}

View View::of(Value* value) {
  View view = {.base = value, .axes = std::vector<Axis>(value->rank())};
  Expr stride = 1;
  for (int64_t axis = value->rank(); axis-- > 0; stride = stride * value->dim(axis)) {
    view.axes[axis] = joined({{value->dim(axis), stride}});
  }
  return view;
}

Shape View::shape() const {
  Shape sizes;
  for (const Axis& axis : axes) sizes.push_back(size_of(axis));
  return sizes;
}

Axis View::runs() const {
  Axis all;
  for (const Axis& axis : axes) all.insert(all.end(), axis.begin(), axis.end());
  return joined(all);
}

View View::transposed(const Ints& order) const {
  return {base, offset, layout::permuted(axes, order)};
}

std::optional<View> View::reshaped(const Shape& shape) const {
  Axis left = runs();
  auto next = left.begin();
  View view = {base, offset, {}};
  for (Expr rest : shape) {
    Axis& axis = view.axes.emplace_back();
    while (rest != 1) {
      if (next == left.end() || rest == 0) return std::nullopt;
      if (const auto after = sym::exact_div(rest, next->size)) {
        axis.push_back(*next++);
        rest = *after;
      } else if (const auto inner = sym::exact_div(next->size, rest)) {
        axis.push_back({rest, next->stride * *inner});
        next->size = *inner;
        rest = 1;
      } else {
        return std::nullopt;
      }
    }
  }
  return next == left.end() ? std::optional(view) : std::nullopt;
}

std::optional<View> View::sliced(size_t axis, const Expr& start, const Expr& count,
                                 int64_t step) const {
  if (step < 1 || count == 0) return std::nullopt;
  View view = *this;
  Axis& runs = view.axes.at(axis);
  if (runs.empty()) return count == 1 ? std::optional(view) : std::nullopt;
  const Expr inner = size_of({runs.begin() + 1, runs.end()});
  const auto first = sym::exact_div(start, inner);
  const auto kept = sym::exact_div(count, inner);
  if (!first || !kept || (inner != 1 && step != 1)) return std::nullopt;
  view.offset = offset + *first * runs[0].stride;
  runs[0] = {*kept, runs[0].stride * step};
  runs = joined(runs);
  return view;
}

std::optional<View> View::broadcast(const Shape& shape) const {
  if (shape.size() < axes.size()) return std::nullopt;
  View view = *this;
  view.axes.insert(view.axes.begin(), shape.size() - axes.size(), Axis());
  for (size_t i = 0; i < shape.size(); ++i) {
    if (view.axes[i].empty()) view.axes[i] = joined({{shape[i], 0}});
    if (!spans(size_of(view.axes[i]), shape[i])) return std::nullopt;
  }
  return view;
}

View View::without_repeats() const {
  View view = *this;
  for (Axis& axis : view.axes) {
    if (only_repeats(axis)) axis.clear();
  }
  return view;
}

}  // namespace onnxsmith::opt::attention
