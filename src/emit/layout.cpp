// The operations of layout.h that keep every element: they reshape, reorder or repeat.
#include "emit/layout.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "ops/schema.h"
#include "tensor/recipes.h"

namespace onnxsmith::emit {
namespace {

bool has_shape(const Value* x, const Shape& shape) { return x->type.shape == shape; }

/// The caller may know the shape better than inference can tell from the node.
Value* with_shape(Value* value, const Shape& shape) {
  if (value->constant() == nullptr) value->type.shape = shape;
  return value;
}

bool keeps_axis(const std::optional<Shape>& from, const Shape& to, size_t axis) {
  return from && axis < from->size() && (*from)[axis] == to[axis];
}

/// Reshape's target where no constant does: -1 saves computing one size, if the others are not 0.
Shape dynamic_reshape_target(const Builder& b, Shape shape) {
  const auto costly = [&](const Expr& size) {
    return !size.is_constant() && (size.as_symbol() == nullptr || !b.can_compute(size));
  };
  const auto others_positive = [&](const Expr& chosen) {
    return std::ranges::all_of(
        shape, [&](const Expr& size) { return &size == &chosen || size.presumed_positive(); });
  };
  const auto inferred = std::ranges::find_if(
      shape, [&](const Expr& size) { return costly(size) && others_positive(size); });
  if (inferred != shape.end()) *inferred = -1;
  return shape;
}

Ints sorted_axes(Ints axes, int64_t rank) {
  for (int64_t& axis : axes) axis = ops::normalize_axis(axis, rank);
  std::ranges::sort(axes);
  if (std::ranges::adjacent_find(axes) != axes.end())
    fail("an axis is repeated in {}", to_string(axes));
  return axes;
}

/// Squeeze or Unsqueeze, whose axes became an input in opset 13.
Value* with_axes(Builder& b, Op op, Value* x, const Ints& axes) {
  if (ops::has_attribute(op, b.opset(), "axes")) return b.op(op, {x}, {{"axes", axes}});
  return b.op(op, {x, b.ints(axes)});
}

}  // namespace

std::optional<Ints> constant_reshape_target(const std::optional<Shape>& from, const Shape& to) {
  Ints target(to.size());
  std::vector<size_t> open;  // the axes that a positive constant cannot give
  for (size_t axis = 0; axis < to.size(); ++axis) {
    target[axis] = to[axis].constant().value_or(0);
    if (target[axis] < 0) return std::nullopt;
    if (target[axis] == 0) open.push_back(axis);
  }
  // More runtimes take a -1 than a 0.
  if (open.size() == 1) {
    target[open[0]] = -1;
    return target;
  }
  const auto copied = [&](size_t axis) { return keeps_axis(from, to, axis); };
  const auto inferred = std::ranges::find_if_not(open, copied);
  if (inferred == open.end()) return target;
  // A -1 cannot be worked out beside a size that turns out to be 0.
  for (const size_t axis : open) {
    if (axis != *inferred && !(copied(axis) && to[axis].presumed_positive())) return std::nullopt;
  }
  target[*inferred] = -1;
  return target;
}

Value* reshape(Builder& b, Value* x, const Shape& shape) {
  if (has_shape(x, shape)) return x;
  const auto dims = sym::constants(shape);
  if (const Tensor* tensor = small_constant(x); tensor != nullptr && dims) {
    return b.constant(tensor::reshape(*tensor, *dims));
  }
  if (const auto target = constant_reshape_target(x->type.shape, shape)) {
    return with_shape(b.op(Op::Reshape, {x, b.ints(*target)}), shape);
  }

  const Shape target = dynamic_reshape_target(b, shape);
  bool zero_would_copy = false;
  for (size_t axis = 0; axis < target.size(); ++axis) {
    zero_would_copy |= target[axis] != -1 && !target[axis].presumed_positive() &&
                       !keeps_axis(x->type.shape, shape, axis);
  }
  if (zero_would_copy && ops::has_attribute(Op::Reshape, b.opset(), "allowzero")) {
    return with_shape(b.op(Op::Reshape, {x, b.vector(target)}, {{"allowzero", 1}}), shape);
  }
  if (std::ranges::count(shape, Expr(0)) > 0) return fill(b, b.scalar_like(x, 0), shape);
  return with_shape(b.op(Op::Reshape, {x, b.vector(target)}), shape);
}

Value* transpose(Builder& b, Value* x, Ints order) {
  for (int64_t& axis : order) axis = ops::normalize_axis(axis, std::ssize(order));
  if (std::ranges::is_sorted(order)) return x;
  if (const Tensor* tensor = small_constant(x)) return b.constant(tensor::permute(*tensor, order));
  return b.op(Op::Transpose, {x}, {{"perm", order}});
}

Value* swap_axes(Builder& b, Value* x, int64_t first, int64_t second) {
  Ints order(x->rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[ops::normalize_axis(first, x->rank())],
            order[ops::normalize_axis(second, x->rank())]);
  return transpose(b, x, order);
}

Value* squeeze(Builder& b, Value* x, Ints axes) {
  if (axes.empty()) return x;
  axes = sorted_axes(std::move(axes), x->rank());
  if (small_constant(x) == nullptr) return with_axes(b, Op::Squeeze, x, axes);
  Shape shape = x->shape();
  for (size_t i = axes.size(); i-- > 0;) shape.erase(shape.begin() + axes[i]);
  return reshape(b, x, shape);
}

Value* unsqueeze(Builder& b, Value* x, Ints axes) {
  if (axes.empty()) return x;
  const int64_t rank = x->rank() + std::ssize(axes);
  axes = sorted_axes(std::move(axes), rank);
  if (small_constant(x) == nullptr) return with_axes(b, Op::Unsqueeze, x, axes);
  Shape shape = x->shape();
  for (const int64_t axis : axes) shape.insert(shape.begin() + axis, 1);
  return reshape(b, x, shape);
}

Value* expand(Builder& b, Value* x, const Shape& shape) {
  if (has_shape(x, shape)) return x;
  const auto dims = sym::constants(shape);
  if (const Tensor* tensor = small_constant(x);
      tensor != nullptr && dims && element_count(*dims) <= ir::kMaxContents) {
    return b.constant(tensor::expand(*tensor, *dims));
  }
  // A 1 keeps a size without computing it.
  Shape target = shape;
  for (int64_t axis = -1; x->has_shape() && -axis <= std::min(x->rank(), std::ssize(shape));
       --axis) {
    Expr& size = target[shape.size() + axis];
    if (size == x->dim(axis)) size = 1;
  }
  return with_shape(b.op(Op::Expand, {x, b.vector(target)}), shape);
}

Value* fill(Builder& b, Value* value, const Shape& shape) {
  const Tensor* tensor = small_constant(value);
  const auto dims = sym::constants(shape);
  const bool small = dims && element_count(*dims) <= ir::kMaxContents;
  if (tensor == nullptr || small || value->dtype() == DType::BFloat16 ||
      !ops::exists(Op::ConstantOfShape, b.opset())) {
    return expand(b, value, shape);
  }
  const Attributes attributes = {{"value", tensor::reshape(*tensor, {1})}};
  return with_shape(b.op(Op::ConstantOfShape, {b.vector(shape)}, attributes), shape);
}

Value* tile(Builder& b, Value* x, const Shape& repeats) {
  if (std::ranges::count(repeats, Expr(1)) == std::ssize(repeats)) return x;
  return b.op(Op::Tile, {x, b.vector(repeats)});
}

}  // namespace onnxsmith::emit
