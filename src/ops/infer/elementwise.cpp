// Operators whose result has the shape of their inputs, and the arithmetic on contents.
#include <algorithm>

#include "ops/infer/inference.h"

namespace onnxsmith::ops {
namespace {

std::optional<Shape> broadcast_inputs(const Inference& in) {
  // Before opset 7 the second operand was fitted to the first.
  if (in.node.opset() < 7) return in.input(0).type.shape;
  Shape shape;
  for (size_t i = 0; i < std::max<size_t>(in.node.inputs().size(), 1); ++i) {
    const Shape* own = in.shape(i);
    if (own == nullptr) return std::nullopt;
    shape = i == 0 ? *own : broadcast_shapes(shape, *own);
  }
  return shape;
}

bool all_have_contents(const ir::Node& node) {
  return node.opset() >= 7 && std::ranges::all_of(node.inputs(), [](const ir::Value* input) {
           return input != nullptr && input->contents;
         });
}

Expr from_decision(std::optional<bool> decision) {
  return decision ? Expr(*decision ? 1 : 0) : Expr::unknown({0, 1});
}

std::optional<bool> negated(std::optional<bool> decision) {
  return decision ? std::optional(!*decision) : std::nullopt;
}

std::optional<bool> compare(Op op, const Expr& a, const Expr& b) {
  switch (op) {
    case Op::Equal:
      return sym::decide_equal(a, b);
    case Op::Xor:
      return negated(sym::decide_equal(a, b));
    case Op::Less:
      return sym::decide_less(a, b);
    case Op::Greater:
      return sym::decide_less(b, a);
    case Op::LessOrEqual:
      return negated(sym::decide_less(b, a));
    case Op::GreaterOrEqual:
      return negated(sym::decide_less(a, b));
    default:
      return std::nullopt;
  }
}

std::optional<Expr> power(const Expr& base, const Expr& exponent) {
  constexpr int64_t kLargestExponent = 4;
  const auto count = exponent.constant();
  if (!count || *count < 0 || *count > kLargestExponent) return std::nullopt;
  const Expr result = sym::product(Elements(*count, base));
  // Runtimes compute it in floating point.
  return !result.is_constant() || fits(result, DType::Float64) ? std::optional(result)
                                                               : std::nullopt;
}

std::optional<Expr> calculate(const Inference& in, const Expr& a, const Expr& b) {
  switch (in.node.op()) {
    case Op::Add:
      return a + b;
    case Op::Sub:
      return a - b;
    case Op::Mul:
      return a * b;
    case Op::Div:
      return truncating_div(a, b);
    case Op::And:
    case Op::Min:
      return sym::min(a, b);
    case Op::Or:
    case Op::Max:
      return sym::max(a, b);
    case Op::Pow:
      return power(a, b);
    case Op::Mod: {
      if (in.attributes.integer("fmod", 0) == 0) return sym::mod(a, b);
      const auto quotient = truncating_div(a, b);
      return quotient ? std::optional(a - *quotient * b) : std::nullopt;
    }
    default:
      return std::nullopt;
  }
}

void infer_arithmetic(Inference& in) {
  const bool second_tells = in.dtype() == DType::Unknown && in.has(1) && !in.node.is(Op::Pow);
  in.set(0, in.dtype(second_tells ? 1 : 0), broadcast_inputs(in));
  if (!all_have_contents(in.node)) return;
  in.fill([&](const Ints& position) {
    Expr result = element_at(in.input(0), position);
    for (size_t i = 1; i < in.node.inputs().size(); ++i) {
      const auto next = calculate(in, result, element_at(in.input(i), position));
      if (!next) return Expr::unknown({});
      result = *next;
    }
    return result;
  });
}

/// An element of a bool tensor. A comparison may be decided at some positions and not at others.
std::optional<bool> truth_at(const ir::Value& condition, const Ints& position) {
  if (condition.contents) return negated(sym::decide_equal(element_at(condition, position), 0));
  const ir::Node* producer = condition.producer();
  if (producer == nullptr || producer->inputs().size() != 2 || !all_have_contents(*producer)) {
    return std::nullopt;
  }
  const bool is_comparison = compare(producer->op(), 0, 0).has_value();
  if (!is_comparison) return std::nullopt;
  return compare(producer->op(), element_at(*producer->input(0), position),
                 element_at(*producer->input(1), position));
}

void infer_comparison(Inference& in) {
  in.set(0, DType::Bool, broadcast_inputs(in));
  if (!all_have_contents(in.node)) return;
  in.fill([&](const Ints& position) {
    return from_decision(compare(in.node.op(), element_at(in.input(0), position),
                                 element_at(in.input(1), position)));
  });
}

void infer_where(Inference& in) {
  in.set(0, in.dtype(in.dtype(1) != DType::Unknown ? 1 : 2), broadcast_inputs(in));
  if (in.contents(1) == nullptr || in.contents(2) == nullptr) return;
  in.fill([&](const Ints& position) {
    const Expr& yes = element_at(in.input(1), position);
    const Expr& no = element_at(in.input(2), position);
    if (const auto truth = truth_at(in.input(0), position)) return *truth ? yes : no;
    return yes == no ? yes : Expr::unknown(sym::hull(yes.range(), no.range()));
  });
}

void infer_same(Inference& in) { in.set_shape(in.input(0).type.shape); }

void infer_identity(Inference& in) { in.outputs[0] = facts_of(in.input(0)); }

void infer_integer_unary(Inference& in) {
  infer_same(in);
  if (!all_have_contents(in.node)) return;
  in.fill([&](const Ints& position) {
    const Expr& x = element_at(in.input(0), position);
    switch (in.node.op()) {
      case Op::Neg:
        return -x;
      case Op::Not:
        return 1 - x;
      case Op::Abs:
        return sym::narrowed(sym::max(x, -x), sym::kSizeRange);
      case Op::Relu:
        return sym::max(x, 0);
      default:
        return sym::min(sym::max(x, -1), 1);
    }
  });
}

void infer_clip(Inference& in) {
  infer_same(in);
  if (in.contents() == nullptr) return;
  in.fill([&](const Ints& position) {
    Expr x = element_at(in.input(0), position);
    if (in.has(1)) x = sym::max(x, in.scalar(1));
    return in.has(2) ? sym::min(x, in.scalar(2)) : x;
  });
}

void infer_cast(Inference& in) {
  const DType to = in.node.is(Op::Cast) ? in.dtype_attribute("to", DType::Unknown) : in.dtype(1);
  in.set(0, to, in.input(0).type.shape);
  std::optional<Elements>& contents = in.outputs[0].contents;
  if (is_integer(to)) {
    // `learn` drops what the type cannot hold.
    contents = is_float(in.dtype()) ? truncated_floats(in.input(0)) : in.input(0).contents;
  } else if (to == DType::Bool && in.contents() != nullptr) {
    in.fill([&](const Ints& position) { return from_decision(truth_at(in.input(0), position)); });
  }
}

void infer_dropout(Inference& in) {
  infer_same(in);
  in.set(1, in.node.opset() < 10 ? in.dtype() : DType::Bool, in.input(0).type.shape);
}

void infer_quantize(Inference& in) {
  const DType to = in.has(2) ? in.dtype(2) : in.dtype_attribute("output_dtype", DType::UInt8);
  in.set(0, to, in.input(0).type.shape);
}

void infer_dequantize(Inference& in) {
  in.set(0, in.dtype_attribute("output_dtype", in.dtype(1)), in.input(0).type.shape);
}

void infer_dynamic_quantize(Inference& in) {
  in.set(0, DType::UInt8, in.input(0).type.shape);
  in.set(1, DType::Float32, Shape{});
  in.set(2, DType::UInt8, Shape{});
}

}  // namespace

void add_elementwise_rules(Rules& rules) {
  using enum Op;
  rules.add({Acos,
             Acosh,
             Asin,
             Asinh,
             Atan,
             Atanh,
             BitwiseNot,
             Ceil,
             Celu,
             CompositeGelu,
             Cos,
             Cosh,
             Elu,
             Erf,
             Exp,
             Expm1,
             Floor,
             GeGLU,
             Gelu,
             HardSigmoid,
             HardSwish,
             LeakyRelu,
             Log,
             Log1p,
             Mish,
             PRelu,
             Reciprocal,
             Round,
             Selu,
             Shrink,
             Sigmoid,
             Sin,
             Sinh,
             Softplus,
             Softsign,
             Sqrt,
             SwiGLU,
             Swish,
             Tan,
             Tanh,
             ThresholdedRelu},
            infer_same);
  rules.add({CompositeGroupNorm,
             CompositeLayerNorm,
             CompositeRmsNorm,
             CumProd,
             CumSum,
             GroupNormalization,
             Hardmax,
             InstanceNormalization,
             LRN,
             LogCumSumExp,
             LogSoftmax,
             LpNormalization,
             MeanVarianceNormalization,
             ReverseSequence,
             RotaryEmbedding,
             Scatter,
             ScatterElements,
             ScatterND,
             Softmax,
             TensorScatter,
             Trilu},
            infer_same);
  rules.add({Add, And, BitShift, BitwiseAnd, BitwiseOr, BitwiseXor, Div, Max, Mean, Min, Mod, Mul,
             Or, Pow, StringConcat, Sub, Sum},
            infer_arithmetic);
  rules.add({Equal, Greater, GreaterOrEqual, Less, LessOrEqual, Xor}, infer_comparison);
  rules.add({Abs, Neg, Not, Relu, Sign}, infer_integer_unary);
  rules.add({IsInf, IsNaN, RegexFullMatch},
            [](Inference& in) { in.set(0, DType::Bool, in.input(0).type.shape); });
  rules.add({BitCast}, [](Inference& in) {
    in.set(0, in.dtype_attribute("to", DType::Unknown), in.input(0).type.shape);
  });
  rules.add({Cast, CastLike}, infer_cast);
  rules.add({Clip}, infer_clip);
  rules.add({DequantizeLinear}, infer_dequantize);
  rules.add({Dropout}, infer_dropout);
  rules.add({DynamicQuantizeLinear}, infer_dynamic_quantize);
  rules.add({Identity}, infer_identity);
  rules.add({QuantizeLinear}, infer_quantize);
  rules.add({Where}, infer_where);
}

}  // namespace onnxsmith::ops
