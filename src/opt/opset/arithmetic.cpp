// Elementwise operators, reductions and running totals.
#include "emit/arithmetic.h"

#include <algorithm>

#include "emit/activation.h"
#include "emit/layout.h"
#include "emit/pointwise.h"
#include "emit/scan.h"
#include "emit/transcendental.h"
#include "ops/arguments.h"
#include "ops/schema.h"
#include "opt/opset/move.h"

namespace onnxsmith::opt::opset {
namespace {

/// Operators of one input that the builder can write out.
Values function(Move& move) {
  if (move.has_operator()) return {};
  emit::Builder& b = move.b;
  const Array x = move.input(0);
  switch (move.node.op()) {
    case Op::BitwiseNot:
      return {emit::bitwise_not(x).value()};
    case Op::Celu:
      return {emit::celu(b, x.value(), move.node.attributes.real("alpha", 1))};
    case Op::Expm1:
      return {emit::expm1(x.precise()).to(x.dtype()).value()};
    case Op::Gelu:
      return {emit::gelu(b, x.value(), move.node.attributes.text("approximate", "none"))};
    case Op::HardSwish:
      return {emit::hard_swish(b, x.value())};
    case Op::Log1p:
      return {emit::log1p(x.precise()).to(x.dtype()).value()};
    case Op::Mish:
      return {emit::mish(b, x.value())};
    case Op::Relu:
      return {emit::relu(b, x.value())};
    default:
      return {emit::round_even(x).value()};
  }
}

/// The same, of two inputs.
Values operation(Move& move) {
  if (move.has_operator()) return {};
  Value* x = move.node.input(0);
  Value* y = move.node.input(1);
  switch (move.node.op()) {
    case Op::Equal:
      return is_float(x->dtype()) ? Values{emit::equal(move.b, x, y)} : Values{};
    case Op::GreaterOrEqual:
      return {emit::greater_equal(move.b, x, y)};
    case Op::LessOrEqual:
      return {emit::less_equal(move.b, x, y)};
    default: {
      const Op logic = move.node.is(Op::BitwiseAnd)  ? Op::And
                       : move.node.is(Op::BitwiseOr) ? Op::Or
                                                     : Op::Xor;
      return {emit::bitwise(logic, move.input(0), move.input(1)).value()};
    }
  }
}

Values extremum(Move& move) {
  const ir::Node& node = move.node;
  Value* result = node.input(0);
  if (move.has_operator() || !is_integer(result->dtype())) return {};
  for (size_t i = 1; i < node.inputs().size(); ++i) {
    result = (node.is(Op::Min) ? emit::minimum : emit::maximum)(move.b, result, node.input(i));
  }
  return {result};
}

Values raise(Move& move) {
  const DType base = move.node.input(0)->dtype();
  const Value* exponent = move.node.input(1);
  if (!move.falls_below(12) || exponent->dtype() == base) return {};
  const auto number = ops::constant_scalar(exponent);
  const bool fits =
      holds_exactly(base, exponent->dtype()) ||
      (number && Tensor::from_doubles(base, {}, {&*number, 1}).to_doubles()[0] == *number);
  if (!fits) unsupported("its exponent must have the type of its base");
  move.node.set_input(1, move.input(1).to(base).value());
  return {};
}

Values remainder(Move& move) {
  if (move.falls_below(28) && is_float(move.node.input(0)->dtype()) &&
      move.integer("fmod", 0) == 0) {
    unsupported("the remainder of floats takes the sign of the dividend");
  }
  return {};
}

Values clip(Move& move) {
  ir::Node& node = move.node;
  Value* x = node.input(0);
  const DType dtype = x->dtype();
  if (move.rises_to(11)) {
    const double limit = std::min(highest(dtype), highest(DType::Float32));
    const auto bound = [&](std::string_view name, double otherwise) {
      return move.b.scalar(node.attributes.real(name, static_cast<float>(otherwise)), dtype);
    };
    node.set_inputs({x, bound("min", -limit), bound("max", limit)});
    node.attributes = {};
  }
  if (!move.falls_below(11) && move.has_operator()) return {};
  const auto bound = [&](size_t input, double otherwise) {
    if (node.input(input) != nullptr) return emit::reshape(move.b, node.input(input), {});
    return is_float(dtype) ? move.b.scalar(otherwise, dtype) : nullptr;
  };
  if (move.from < 11) return {};
  Value* low = bound(1, lowest(dtype));
  Value* high = bound(2, highest(dtype));
  // Bounds that cross give the upper one, but were an error at first.
  const auto upper = ops::constant_scalar(high);
  if (upper && ops::constant_scalar(low) > upper) low = high;
  return {emit::clip(move.b, x, low, high)};
}

Values cast(Move& move) {
  ir::Node& node = move.node;
  // They concern only types that came with them, which the new opset then refuses.
  for (const std::string_view name : {"saturate", "round_mode"}) {
    if (!ops::has_attribute(Op::Cast, move.to, name)) node.attributes.erase(name);
  }
  if (node.is(Op::Cast) || !move.falls_below(15)) return {};
  if (node.input(1)->dtype() == DType::Unknown)
    unsupported("the type to which it casts is not known");
  return {emit::cast(move.b, node.input(0), node.input(1)->dtype())};
}

/// What a Reduce operator does to each element when it has no axis to reduce.
Value* reduce_nothing(Move& move) {
  const Array x = move.input(0);
  if (move.node.is(Op::ReduceL1) || move.node.is(Op::ReduceL2)) return x.apply(Op::Abs).value();
  if (move.node.is(Op::ReduceLogSum)) return x.apply(Op::Log).value();
  return move.node.is(Op::ReduceSumSquare) ? (x * x).value() : x.value();
}

Values reduce(Move& move) {
  ir::Node& node = move.node;
  const int axes_as_input = node.is(Op::ReduceSum) ? 13 : 18;
  if (move.rises_to(axes_as_input)) attribute_to_input(move, "axes", 1);
  if (!move.falls_below(axes_as_input)) return {};
  input_to_attribute(move, 1, "axes");
  if (move.integer("noop_with_empty_axes", 0) != 0 && !node.attributes.has("axes"))
    return {reduce_nothing(move)};
  node.attributes.erase("noop_with_empty_axes");
  return {};
}

Values last_extremum(Move& move) {
  if (!move.falls_below(12) || move.integer("select_last_index", 0) == 0) return {};
  const Array x = move.input(0);
  const int64_t axis = move.axis(0);
  const Array from_the_end =
      x.with(move.b.op(move.node.op(), {x.flip(axis).value()},
                       {{"axis", axis}, {"keepdims", move.integer("keepdims", 1)}}));
  return {(x.dim(axis) - 1 - from_the_end).value()};
}

Values running_total(Move& move) {
  if (move.has_operator()) return {};
  Array x = move.input(0);
  const bool sums = move.node.is(Op::CumSum);
  const bool reversed = move.integer("reverse", 0) != 0;
  const int64_t axis = ops::normalize_axis(move.constant(1, "axis").at(0), x.rank());
  if (reversed) x = x.flip(axis);
  if (move.integer("exclusive", 0) != 0) {
    Shape first = x.shape();
    first[axis] = 1;
    x = emit::full(move.b, first, sums ? 0 : 1, x.dtype()).append(x, axis).slice(axis, 0, -1);
  }
  x = sums ? emit::cumulative_sum(x, axis) : emit::cumulative_product(x, axis);
  return {(reversed ? x.flip(axis) : x).value()};
}

Values range(Move& move) {
  if (!move.falls_below(11)) return {};
  const Values& inputs = move.node.inputs();
  return {emit::range(move.b, inputs[0], inputs[1], inputs[2])};
}

}  // namespace

void add_arithmetic(Respellings& all) {
  using enum Op;
  all.add({BitwiseNot, Celu, Expm1, Gelu, HardSwish, Log1p, Mish, Relu, Round}, function);
  all.add({BitwiseAnd, BitwiseOr, BitwiseXor, Equal, GreaterOrEqual, LessOrEqual}, operation);
  all.add({Max, Min}, extremum);
  all.add({Pow}, raise);
  all.add({Mod}, remainder);
  all.add({Clip}, clip);
  all.add({Cast, CastLike}, cast);
  all.add({ReduceL1, ReduceL2, ReduceLogSum, ReduceLogSumExp, ReduceMax, ReduceMean, ReduceMin,
           ReduceProd, ReduceSum, ReduceSumSquare},
          reduce);
  all.add({ArgMax, ArgMin}, last_extremum);
  all.add({CumProd, CumSum}, running_total);
  all.add({Range}, range);
}

}  // namespace onnxsmith::opt::opset
