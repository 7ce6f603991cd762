#include "emit/arithmetic.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "emit/layout.h"
#include "ops/schema.h"
#include "ops/views.h"
#include "tensor/recipes.h"

namespace onnxsmith::emit {
namespace {

/// Longer sequences are cheaper to compute than to store.
constexpr int64_t kLongestStoredIota = 4096;

using Recipe = Tensor (*)(const Tensor&, const Tensor&);

/// Inference folds small integers; small floats are folded here.
Value* binary(Builder& b, Op op, Recipe recipe, Value* x, Value* y) {
  const Tensor* left = small_constant(x);
  const Tensor* right = small_constant(y);
  if (left != nullptr && right != nullptr && is_float(x->dtype())) {
    return b.constant(recipe(*left, *right));
  }
  return b.op(op, {x, y});
}

/// Min and Max take only floats before opset 12.
bool lacks_extremum(const Builder& b, Op op, const Value* x) {
  return !is_float(x->dtype()) && !b.supports(op, x->dtype());
}

/// Before opset 11 Clip's bounds are float attributes.
bool set_bound(Attributes& attributes, std::string_view name, const Value* bound, float open) {
  const auto number = bound != nullptr ? ops::constant_scalar(bound) : open;
  if (!number || static_cast<float>(*number) != *number) return false;
  attributes.set(name, static_cast<float>(*number));
  return true;
}

}  // namespace

Value* cast(Builder& b, Value* x, DType to) {
  if (x->dtype() == to) return x;
  if (const Tensor* tensor = small_constant(x); tensor != nullptr && is_arithmetic(to)) {
    return b.constant(tensor::cast(*tensor, to));
  }
  return b.op(Op::Cast, {x}, {{"to", code(to)}});
}

Value* add(Builder& b, Value* x, Value* y) { return binary(b, Op::Add, tensor::add, x, y); }
Value* sub(Builder& b, Value* x, Value* y) { return binary(b, Op::Sub, tensor::subtract, x, y); }
Value* mul(Builder& b, Value* x, Value* y) { return binary(b, Op::Mul, tensor::multiply, x, y); }
Value* div(Builder& b, Value* x, Value* y) { return binary(b, Op::Div, tensor::divide, x, y); }

Value* minimum(Builder& b, Value* x, Value* y) {
  return lacks_extremum(b, Op::Min, x) ? where(b, less(b, x, y), x, y) : b.op(Op::Min, {x, y});
}

Value* maximum(Builder& b, Value* x, Value* y) {
  return lacks_extremum(b, Op::Max, x) ? where(b, less(b, x, y), y, x) : b.op(Op::Max, {x, y});
}

Value* clip(Builder& b, Value* x, Value* low, Value* high) {
  if (low == nullptr && high == nullptr) return x;
  if (b.supports(Op::Clip, x->dtype())) {
    if (!ops::has_attribute(Op::Clip, b.opset(), "min")) {
      // A bound that is left out is the largest finite number, which would cut off infinity.
      const bool has_infinity = is_float(x->dtype());
      if (low == nullptr && has_infinity) low = b.scalar_like(x, -INFINITY);
      if (high == nullptr && has_infinity) high = b.scalar_like(x, INFINITY);
      return b.op(Op::Clip, {x, low, high});
    }
    Attributes bounds;
    if (set_bound(bounds, "min", low, -INFINITY) && set_bound(bounds, "max", high, INFINITY)) {
      return b.op(Op::Clip, {x}, bounds);
    }
  }
  if (low != nullptr) x = maximum(b, x, low);
  return high != nullptr ? minimum(b, x, high) : x;
}

Value* equal(Builder& b, Value* x, Value* y) {
  if (!is_float(x->dtype()) || b.supports(Op::Equal, DType::Float32))
    return b.op(Op::Equal, {x, y});
  // Before opset 11 Equal takes no floats.
  Value* differs = b.op(Op::Or, {less(b, x, y), greater(b, x, y)});
  Value* unordered = b.op(Op::Or, {b.op(Op::IsNaN, {x}), b.op(Op::IsNaN, {y})});
  return logical_not(b, b.op(Op::Or, {differs, unordered}));
}

Value* less(Builder& b, Value* x, Value* y) { return b.op(Op::Less, {x, y}); }
Value* greater(Builder& b, Value* x, Value* y) { return b.op(Op::Greater, {x, y}); }

Value* less_equal(Builder& b, Value* x, Value* y) {
  if (ops::exists(Op::LessOrEqual, b.opset())) return b.op(Op::LessOrEqual, {x, y});
  if (!is_float(x->dtype())) return logical_not(b, greater(b, x, y));
  return b.op(Op::Or, {less(b, x, y), equal(b, x, y)});
}

Value* greater_equal(Builder& b, Value* x, Value* y) {
  if (ops::exists(Op::GreaterOrEqual, b.opset())) return b.op(Op::GreaterOrEqual, {x, y});
  return less_equal(b, y, x);
}

Value* logical_not(Builder& b, Value* x) { return b.op(Op::Not, {x}); }

Value* where(Builder& b, Value* condition, Value* x, Value* y) {
  return b.op(Op::Where, {condition, x, y});
}

Value* iota(Builder& b, const Expr& count) {
  if (const auto length = count.constant(); length && *length <= kLongestStoredIota) {
    Ints numbers(std::max<int64_t>(*length, 0));
    std::iota(numbers.begin(), numbers.end(), 0);
    return b.ints(numbers);
  }
  if (ops::exists(Op::Range, b.opset())) {
    return b.op(Op::Range, {b.integer(0), b.integer(count), b.integer(1)});
  }
  // Before opset 11: the positions of `count` ones.
  Value* positions = b.op(Op::NonZero, {fill(b, b.scalar(1, DType::Float32), {count})});
  return reshape(b, positions, {count});
}

Value* range(Builder& b, Value* start, Value* end, Value* step) {
  if (ops::exists(Op::Range, b.opset())) return b.op(Op::Range, {start, end, step});

  Expr count;
  if (start->contents && end->contents && step->contents) {
    count = sym::ceil_div(end->contents->at(0) - start->contents->at(0), step->contents->at(0));
  } else {
    // Runtimes divide in float64, where 0.3F / 0.1F is more than 3.
    const auto real = [&](Value* x) { return cast(b, x, DType::Float64); };
    Value* steps = b.op(Op::Ceil, {div(b, real(sub(b, end, start)), real(step))});
    Value* whole = cast(b, steps, DType::Int64);
    if (!whole->contents) whole->contents = Shape{Expr::unknown({})};
    b.model().define_symbols(*whole);
    count = whole->contents->at(0);
  }
  return add(b, mul(b, cast(b, iota(b, sym::max(count, 0)), start->dtype()), step), start);
}

Value* reduce(Builder& b, Op op, Value* x, Ints axes, bool keep_dims) {
  if (axes.empty()) return x;
  for (int64_t& axis : axes) {
    if (x->has_shape()) axis = ops::normalize_axis(axis, x->rank());
  }
  std::ranges::sort(axes);
  if (ops::has_attribute(op, b.opset(), "axes")) {
    return b.op(op, {x}, {{"axes", axes}, {"keepdims", keep_dims}});
  }
  return b.op(op, {x, b.ints(axes)}, {{"keepdims", keep_dims}});
}

Value* softmax(Builder& b, Op op, Value* x, int64_t axis) {
  // Earlier opsets flatten all axes from `axis` on.
  constexpr int kFirstWithSingleAxis = 13;
  axis = ops::normalize_axis(axis, x->rank());
  const int64_t last = x->rank() - 1;
  if (b.opset() >= kFirstWithSingleAxis) return b.op(op, {x}, {{"axis", axis == last ? -1 : axis}});
  return swap_axes(b, b.op(op, {swap_axes(b, x, axis, last)}, {{"axis", last}}), axis, last);
}

}  // namespace onnxsmith::emit
