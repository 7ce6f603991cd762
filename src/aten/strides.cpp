#include "aten/strides.h"

#include <algorithm>

#include "ops/arguments.h"

namespace onnxsmith::aten {
namespace {

using Kind = View::Kind;

/// The range of an expression while no tensor is empty; an empty one has no elements to share.
sym::Range range_unless_empty(const Expr& expr) {
  std::vector<sym::Binding> bindings;
  for (const Expr& symbol : expr.symbols()) {
    const int64_t least = symbol.range().min;
    if (least >= 0) bindings.push_back({symbol, Expr::unknown() + std::max<int64_t>(least, 1)});
  }
  return sym::substitute(expr, bindings).range();
}

bool never_equal(const Expr& a, const Expr& b) {
  const sym::Range difference = range_unless_empty(a - b);
  return difference.min > 0 || difference.max < 0;
}

bool always_several(const Expr& size) { return range_unless_empty(size).min > 1; }

/// The value at sizes above 1. The order of strides is the same at all of those.
int64_t typical(const Expr& expr) {
  constexpr int64_t kWithoutExample = 1024;
  std::vector<sym::Binding> bindings;
  for (const Expr& symbol : expr.symbols()) {
    bindings.push_back({symbol, std::max<int64_t>(symbol.example().value_or(kWithoutExample), 2)});
  }
  return sym::substitute(expr, bindings).constant().value_or(0);
}

/// The axes that do not have size 1, from the last to the first.
Ints spanning_axes(const Shape& shape) {
  Ints axes;
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    if (shape[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

/// Neighbouring axes that are one axis in memory.
struct Run {
  Expr count, stride;
};

std::optional<Layout> reshaped(const Layout& base, const Shape& shape) {
  std::vector<Run> runs;
  for (const int64_t axis : spanning_axes(base.shape)) {
    if (!runs.empty() && runs.back().count * runs.back().stride == base.strides[axis]) {
      runs.back().count = runs.back().count * base.shape[axis];
    } else {
      runs.push_back({base.shape[axis], base.strides[axis]});
    }
  }
  if (runs.empty() || sym::product(shape) == 0) runs = {{1, 1}};

  Layout result = {shape, Shape(shape.size()), base.offset};
  size_t run = 0;
  Expr taken = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1 && taken == runs[run].count && run + 1 < runs.size()) {
      ++run;
      taken = 1;
    }
    result.strides[axis] = taken * runs[run].stride;
    taken = taken * shape[axis];
  }
  return run + 1 == runs.size() ? std::optional(result) : std::nullopt;
}

/// The axes that say something about the order: they have several elements, at different places.
Ints telling_axes(const Layout& layout) {
  Ints axes = axis_order(layout);
  std::erase_if(axes,
                [&](int64_t axis) { return layout.shape[axis] == 1 || layout.strides[axis] == 0; });
  return axes;
}

}  // namespace

Layout dense_layout(const Shape& shape, const Ints& order) {
  Layout layout = {shape, Shape(shape.size())};
  Expr stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    layout.strides[order[i]] = stride;
    stride = stride * shape[order[i]];
  }
  return layout;
}

Layout dense_layout(const Shape& shape, std::string_view format) {
  Ints order = ops::all_axes(std::ssize(shape));
  if (format.starts_with("channels_last") && order.size() > 2) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  }
  return dense_layout(shape, order);
}

Ints axis_order(const Layout& layout) {
  std::vector<std::pair<int64_t, bool>> keys;
  for (size_t axis = 0; axis < layout.shape.size(); ++axis) {
    keys.emplace_back(typical(layout.strides[axis]), layout.shape[axis] != 1);
  }
  Ints order = ops::all_axes(std::ssize(keys));
  std::ranges::stable_sort(order, [&](int64_t a, int64_t b) { return keys[a] > keys[b]; });
  return order;
}

std::optional<Layout> example_layout(const Shape& shape, const Ints& strides) {
  if (strides.size() != shape.size()) return std::nullopt;
  Layout example = {.strides = ir::to_shape(strides)};
  for (const Expr& size : shape) {
    if (!size.example()) return std::nullopt;
    example.shape.emplace_back(*size.example());
  }
  if (example.shape == shape) return example;
  if (dense_layout(example.shape).strides == example.strides) return dense_layout(shape);
  const Ints order = axis_order(example);
  if (same_strides(example, dense_layout(example.shape, order)) != true) return std::nullopt;
  return dense_layout(shape, order);
}

std::optional<bool> same_strides(const Layout& first, const Layout& second) {
  std::optional<bool> same = true;
  if (sym::product(first.shape) == 0) return same;
  for (const int64_t axis : spanning_axes(first.shape)) {
    const Expr& stride = first.strides[axis];
    if (stride == second.strides[axis]) continue;
    if (always_several(first.shape[axis]) && never_equal(stride, second.strides[axis]))
      return false;
    same = std::nullopt;
  }
  return same;
}

std::optional<bool> can_view_as(const Layout& base, const Shape& shape) {
  if (reshaped(base, shape)) return true;
  // It copies if one of the new axes runs across a jump in memory.
  const Ints axes = spanning_axes(base.shape);
  Expr inside = 1;
  for (size_t i = 0; i + 1 < axes.size(); ++i) {
    const Expr& inner = base.shape[axes[i]];
    inside = inside * inner;
    bool crosses = always_several(inner) && always_several(base.shape[axes[i + 1]]) &&
                   never_equal(inner * base.strides[axes[i]], base.strides[axes[i + 1]]);
    for (size_t axis = 1; crosses && axis < shape.size(); ++axis) {
      crosses = never_equal(sym::product(std::span(shape).subspan(axis)), inside);
    }
    if (crosses) return false;
  }
  return std::nullopt;
}

bool is_free_of_overlap(const Layout& layout) {
  if (sym::product(layout.shape) == 0) return true;
  const Ints order = axis_order(layout);
  Expr reach = 0;
  for (size_t i = order.size(); i-- > 0;) {
    const Expr& size = layout.shape[order[i]];
    const Expr& stride = layout.strides[order[i]];
    if (size != 1 && range_unless_empty(stride - reach).min <= 0) return false;
    reach = reach + (size - 1) * stride;
  }
  return true;
}

std::optional<Layout> layout_of_view(const View& view, const Layout& base) {
  Layout result = {view.shape, base.strides, base.offset};
  Shape& strides = result.strides;
  const Ints& axes = view.axes;
  switch (view.kind) {
    case Kind::Reshape:
      return view.shape == base.shape ? base : reshaped(base, view.shape);
    case Kind::Squeeze:
      for (size_t i = axes.size(); i-- > 0;) strides.erase(strides.begin() + axes[i]);
      break;
    case Kind::Unsqueeze:
      for (const int64_t axis : axes) strides.insert(strides.begin() + axis, 1);
      for (size_t i = axes.size(); i-- > 0;) {
        const size_t next = axes[i] + 1;
        if (next < strides.size()) strides[axes[i]] = strides[next] * view.shape[next];
      }
      break;
    case Kind::Permute:
      for (size_t i = 0; i < axes.size(); ++i) strides[i] = base.strides[axes[i]];
      break;
    case Kind::Slice:
    case Kind::Select:
      result.offset = base.offset + first_index(view, base.shape) * strides[axes[0]];
      strides[axes[0]] = strides[axes[0]] * view.step;
      if (view.kind == Kind::Select) strides.erase(strides.begin() + axes[0]);
      break;
    case Kind::Expand:
      strides.insert(strides.begin(), view.shape.size() - base.shape.size(), 0);
      for (size_t i = 0, axis = strides.size() - base.shape.size(); i < base.shape.size(); ++i) {
        if (base.shape[i] == view.shape[axis + i]) continue;
        if (base.shape[i] != 1) return std::nullopt;
        strides[axis + i] = 0;
      }
      break;
    case Kind::Diagonal:
      result.offset = base.offset + sym::max(view.start, 0) * strides[axes[1]] +
                      sym::max(-view.start, 0) * strides[axes[0]];
      strides.push_back(strides[axes[0]] + strides[axes[1]]);
      strides.erase(strides.begin() + std::max(axes[0], axes[1]));
      strides.erase(strides.begin() + std::min(axes[0], axes[1]));
      break;
    case Kind::Unfold:
      strides.push_back(base.shape.empty() ? Expr(1) : base.strides[axes[0]]);
      if (!base.shape.empty()) strides[axes[0]] = strides[axes[0]] * view.step;
      break;
    case Kind::Strided:
      return Layout{view.shape, view.strides, base.offset + view.start};
    case Kind::Retype:
      break;
  }
  return result;
}

std::optional<Layout> pointwise_layout(const Shape& shape, std::span<const Layout> operands) {
  // The first operand that tells two axes apart decides their order.
  bool is_first = true;
  bool all_natural = true;
  for (const Layout& operand : operands) {
    const Ints axes = telling_axes(operand);
    if (axes.size() < 2) continue;
    const bool natural = std::ranges::is_sorted(axes);
    if (is_first && operand.shape == shape && axes.size() == spanning_axes(shape).size()) {
      return natural ? dense_layout(shape) : dense_layout(shape, axis_order(operand));
    }
    is_first = false;
    all_natural = all_natural && natural;
  }
  return all_natural ? std::optional(dense_layout(shape)) : std::nullopt;
}

}  // namespace onnxsmith::aten
