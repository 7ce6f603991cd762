#include "aten/lowerings/numbers.h"

#include <cmath>
#include <optional>

#include "base/error.h"
#include "emit/arithmetic.h"
#include "emit/array.h"
#include "emit/layout.h"
#include "ops/views.h"

namespace onnxsmith::aten {
namespace {

constexpr int64_t kHighestPower = 16;
constexpr int64_t kLongestShift = 62;

/// Python's operators have no schema, so their operands go by position.
const Datum& operand(const Call& call, size_t index) {
  if (index >= call.arguments().size()) fail("operand {} is missing", index + 1);
  return call.arguments()[index].datum;
}

DType type_of(const Datum& x) {
  if (x.get<Expr>() != nullptr) return DType::Int64;
  if (x.get<bool>() != nullptr) return DType::Bool;
  if (x.get<double>() != nullptr) return DType::Float64;
  if (const auto* number = x.get<RuntimeNumber>()) return number->value->dtype();
  unsupported("an operand is not a number");
}

bool is_real(const Datum& x) { return type_of(x) == DType::Float64; }
bool any_real(const Call& call) { return is_real(operand(call, 0)) || is_real(operand(call, 1)); }

Value* as(Builder& b, const Datum& x, DType dtype) { return emit::cast(b, as_value(b, x), dtype); }
Value* real(Builder& b, const Call& call, size_t index) {
  return as(b, operand(call, index), DType::Float64);
}

Expr integer(Builder& b, const Datum& x) {
  if (const Expr* known = x.get<Expr>()) return *known;
  return element_of(b, as_value(b, x));
}

/// A float64 or bool of rank 0 as a Python number, which is a constant where it can be.
Datum number(Value* x) {
  const auto known = ops::constant_scalar(x);
  if (x->dtype() != DType::Bool) return known ? Datum(*known) : Datum(RuntimeNumber{x});
  return known ? Datum(*known != 0) : Datum(RuntimeNumber{x});
}

// Rounding a quotient of sizes, as in `math.ceil(height / stride)`, stays symbolic.

struct Fraction {
  Expr numerator;
  /// Positive.
  Expr denominator = 1;
};

/// `x` as a fraction that float64 holds without rounding, for sizes of any practical magnitude.
std::optional<Fraction> exact_fraction(const Value* x, int depth = 0) {
  constexpr int kDeepest = 4;
  constexpr double kFinest = 256;
  if (const auto known = ops::constant_scalar(x)) {
    const double scaled = *known * kFinest;
    if (!(std::abs(*known) <= kFinest * kFinest) || scaled != std::floor(scaled)) return {};
    int64_t denominator = 1;
    while (*known * denominator != std::floor(*known * denominator)) denominator *= 2;
    return Fraction{static_cast<int64_t>(*known * denominator), denominator};
  }
  const ir::Node* node = x->producer();
  if (node == nullptr || depth == kDeepest) return {};
  if (node->is(Op::Cast)) {
    const auto& contents = node->input(0)->contents;
    return contents ? std::optional(Fraction{contents->front()}) : std::nullopt;
  }
  // Only the last step may round: a quotient is never rounded onto an integer that it is not.
  const bool divides = node->is(Op::Div) && depth == 0;
  if (!divides && !node->is(Op::Add) && !node->is(Op::Sub) && !node->is(Op::Mul)) return {};
  const auto left = exact_fraction(node->input(0), depth + 1);
  const auto right = exact_fraction(node->input(1), depth + 1);
  if (!left || !right) return {};
  const Expr first = left->numerator * right->denominator;
  const Expr second = right->numerator * left->denominator;
  if (divides) {
    return second.range().min >= 0 ? std::optional(Fraction{first, second}) : std::nullopt;
  }
  const Expr denominator = left->denominator * right->denominator;
  if (node->is(Op::Mul)) return Fraction{left->numerator * right->numerator, denominator};
  return Fraction{node->is(Op::Add) ? first + second : first - second, denominator};
}

/// `kRounding` is Floor, Ceil, Round, or Cast, which truncates.
template <Op kRounding>
Datum lower_to_integer(Builder& b, const Call& call) {
  if (call.arguments().size() > 1 && !operand(call, 1).is_none())
    unsupported("rounding to a number of digits has no exact form");
  if (!is_real(operand(call, 0))) return integer(b, operand(call, 0));
  Value* x = real(b, call, 0);
  if (const auto exact = exact_fraction(x)) {
    const auto& [numerator, denominator] = *exact;
    if (kRounding == Op::Ceil) return sym::ceil_div(numerator, denominator);
    const bool rounds_down = kRounding == Op::Cast && numerator.range().min >= 0;
    if (kRounding == Op::Floor || rounds_down || denominator == 1) {
      return sym::floor_div(numerator, denominator);
    }
  }
  return element_of(b, kRounding == Op::Cast ? x : b.op(kRounding, {x}));
}

/// Takes the divisor's sign.
Value* real_mod(Builder& b, Value* x, Value* y) {
  Value* rest = b.op(Op::Mod, {x, y}, {{"fmod", 1}});
  Value* signs_differ = emit::less(b, emit::mul(b, rest, y), b.scalar_like(x, 0));
  return emit::where(b, signs_differ, emit::add(b, rest, y), rest);
}

/// As Python does it: 1 // 0.1 is 9, though 1 / 0.1 rounds to 10.
Value* real_floor_div(Builder& b, Value* x, Value* y) {
  Value* nearly_whole = emit::div(b, emit::sub(b, x, real_mod(b, x, y)), y);
  return b.op(Op::Floor, {emit::add(b, nearly_whole, b.scalar_like(x, 0.5))});
}

Expr plus(const Expr& x, const Expr& y) { return x + y; }
Expr minus(const Expr& x, const Expr& y) { return x - y; }
Expr times(const Expr& x, const Expr& y) { return x * y; }

template <Expr (*kOnIntegers)(const Expr&, const Expr&),
          Value* (*kOnReals)(Builder&, Value*, Value*)>
Datum lower_arithmetic(Builder& b, const Call& call) {
  if (any_real(call)) return number(kOnReals(b, real(b, call, 0), real(b, call, 1)));
  return kOnIntegers(integer(b, operand(call, 0)), integer(b, operand(call, 1)));
}

Datum lower_true_divide(Builder& b, const Call& call) {
  return number(emit::div(b, real(b, call, 0), real(b, call, 1)));
}

Expr integer_power(Builder& b, const Expr& base, const Expr& exponent) {
  const int64_t count = exponent.constant().value_or(-1);
  if (count >= 0 && count <= kHighestPower) return sym::product(Shape(count, base));
  return element_of(
      b, b.op(Op::Pow, {b.integer(base, DType::Float64), b.integer(exponent, DType::Float64)}));
}

Datum lower_power(Builder& b, const Call& call) {
  if (!any_real(call)) {
    const Expr exponent = integer(b, operand(call, 1));
    if (!sym::known_less(exponent, 0)) {
      return integer_power(b, integer(b, operand(call, 0)), exponent);
    }
  }
  return number(b.op(Op::Pow, {real(b, call, 0), real(b, call, 1)}));
}

template <Expr (*kScale)(const Expr&, const Expr&)>
Datum lower_shift(Builder& b, const Call& call) {
  const Expr distance = integer(b, operand(call, 1));
  const int64_t bits = distance.constant().value_or(-1);
  const bool known = bits >= 0 && bits <= kLongestShift;
  return kScale(integer(b, operand(call, 0)),
                known ? Expr(int64_t{1} << bits) : integer_power(b, 2, distance));
}

Datum lower_negate(Builder& b, const Call& call) {
  if (is_real(operand(call, 0))) return number(b.op(Op::Neg, {real(b, call, 0)}));
  return -integer(b, operand(call, 0));
}

Datum lower_absolute(Builder& b, const Call& call) {
  if (is_real(operand(call, 0))) return number(b.op(Op::Abs, {real(b, call, 0)}));
  const Expr x = integer(b, operand(call, 0));
  return sym::max(x, -x);
}

Datum lower_sum(Builder& b, const Call& call) {
  const auto* terms = operand(call, 0).get<Datum::List>();
  if (terms == nullptr) fail("the operand is not a list");
  Expr sum = 0;
  for (const Datum& term : *terms) sum = sum + integer(b, term);
  return sum;
}

template <Op kFunction>
Datum lower_function(Builder& b, const Call& call) {
  return number(b.op(kFunction, {real(b, call, 0)}));
}

/// `kCompare` is Equal, Less or LessOrEqual.
template <Op kCompare, bool kSwap = false, bool kNegate = false>
Datum lower_comparison(Builder& b, const Call& call) {
  const Datum& x = operand(call, kSwap ? 1 : 0);
  const Datum& y = operand(call, kSwap ? 0 : 1);
  const DType dtype = any_real(call) ? DType::Float64 : DType::Int64;
  if (dtype == DType::Int64) {
    const Expr left = integer(b, x);
    const Expr right = integer(b, y);
    const auto decided = kCompare == Op::Equal
                             ? sym::decide_equal(left, right)
                             : sym::decide_less(left, kCompare == Op::Less ? right : right + 1);
    if (decided) return Datum(*decided != kNegate);
  }
  const auto compare = kCompare == Op::Equal  ? emit::equal
                       : kCompare == Op::Less ? emit::less
                                              : emit::less_equal;
  Value* result = compare(b, as(b, x, dtype), as(b, y, dtype));
  return number(kNegate ? emit::logical_not(b, result) : result);
}

template <Op kLogical, Op kBitwise>
Datum lower_logic(Builder& b, const Call& call) {
  const Datum& x = operand(call, 0);
  const Datum& y = operand(call, 1);
  if (type_of(x) == DType::Bool && type_of(y) == DType::Bool) {
    return number(b.op(kLogical, {as_value(b, x), as_value(b, y)}));
  }
  return element_of(b, b.op(kBitwise, {as(b, x, DType::Int64), as(b, y, DType::Int64)}));
}

Datum lower_not(Builder& b, const Call& call) {
  return number(emit::logical_not(b, as(b, operand(call, 0), DType::Bool)));
}

Datum lower_choice(Builder& b, const Call& call) {
  if (const auto known = operand(call, 0).number()) return operand(call, *known != 0 ? 1 : 2);
  const DType dtype = type_of(operand(call, 1));
  Value* chosen = emit::where(b, as(b, operand(call, 0), DType::Bool),
                              as(b, operand(call, 1), dtype), as(b, operand(call, 2), dtype));
  return dtype == DType::Int64 ? Datum(element_of(b, chosen)) : number(chosen);
}

Datum lower_size(Builder& b, const Call& call) {
  Value* x = call.tensor("self");
  if (!call.has("dim")) return Datum::List(x->shape().begin(), x->shape().end());
  const int64_t axis = ops::normalize_axis(call.integer("dim"), x->rank());
  b.offer_size(x, axis);
  return x->dim(axis);
}

Datum lower_item(Builder& b, const Call& call) {
  Value* x = emit::reshape(b, call.tensor("self"), {});
  if (is_integer(x->dtype())) return element_of(b, x);
  return number(x->dtype() == DType::Bool ? x : emit::cast(b, x, DType::Float64));
}

void register_operators(Registry& registry) {
  registry.add("operator.add", lower_arithmetic<plus, emit::add>);
  registry.add("operator.sub", lower_arithmetic<minus, emit::sub>);
  registry.add("operator.mul", lower_arithmetic<times, emit::mul>);
  registry.add("operator.floordiv", lower_arithmetic<sym::floor_div, real_floor_div>);
  registry.add("operator.mod", lower_arithmetic<sym::mod, real_mod>);
  registry.add({"torch.sym_max", "builtins.max"}, lower_arithmetic<sym::max, emit::maximum>);
  registry.add({"torch.sym_min", "builtins.min"}, lower_arithmetic<sym::min, emit::minimum>);
  registry.add("operator.truediv", lower_true_divide);
  registry.add({"operator.pow", "math.pow"}, lower_power);
  registry.add("operator.lshift", lower_shift<times>);
  registry.add("operator.rshift", lower_shift<sym::floor_div>);
  registry.add("operator.neg", lower_negate);
  registry.add("operator.pos", [](Builder&, const Call& call) { return operand(call, 0); });
  registry.add({"operator.abs", "builtins.abs"}, lower_absolute);
  registry.add("torch.sym_sum", lower_sum);

  registry.add("operator.eq", lower_comparison<Op::Equal>);
  registry.add("operator.ne", lower_comparison<Op::Equal, false, true>);
  registry.add("operator.lt", lower_comparison<Op::Less>);
  registry.add("operator.le", lower_comparison<Op::LessOrEqual>);
  registry.add("operator.gt", lower_comparison<Op::Less, true>);
  registry.add("operator.ge", lower_comparison<Op::LessOrEqual, true>);
  registry.add("operator.and_", lower_logic<Op::And, Op::BitwiseAnd>);
  registry.add("operator.or_", lower_logic<Op::Or, Op::BitwiseOr>);
  registry.add("operator.xor", lower_logic<Op::Xor, Op::BitwiseXor>);
  registry.add({"operator.not_", "torch.sym_not"}, lower_not);
  registry.add("torch.sym_ite", lower_choice);
}

void register_functions(Registry& registry) {
  registry.add("math.floor", lower_to_integer<Op::Floor>);
  registry.add("math.ceil", lower_to_integer<Op::Ceil>);
  registry.add({"math.trunc", "torch.sym_int"}, lower_to_integer<Op::Cast>);
  registry.add("builtins.round", lower_to_integer<Op::Round>);
  registry.add("torch.sym_float",
               [](Builder& b, const Call& call) { return number(real(b, call, 0)); });

  const auto add = [&](const std::string& name, Lowering lowering) {
    registry.add({"math." + name, "torch.sym_" + name, "torch._sym_" + name}, lowering);
  };
  add("sqrt", lower_function<Op::Sqrt>);
  add("sin", lower_function<Op::Sin>);
  add("cos", lower_function<Op::Cos>);
  add("tan", lower_function<Op::Tan>);
  add("sinh", lower_function<Op::Sinh>);
  add("cosh", lower_function<Op::Cosh>);
  add("tanh", lower_function<Op::Tanh>);
  add("asin", lower_function<Op::Asin>);
  add("acos", lower_function<Op::Acos>);
  add("atan", lower_function<Op::Atan>);
}

}  // namespace

Expr element_of(Builder& b, Value* x) {
  if (x->contents && x->contents->size() == 1) return x->contents->front();
  return emit::as_integer(emit::Array(b, x).reshape({}).to(DType::Int64),
                          x->dtype() == DType::Bool ? sym::Range{0, 1} : sym::Range{});
}

Value* as_value(Builder& b, const Datum& datum) {
  if (Value* tensor = datum.tensor()) return tensor;
  if (const Expr* size = datum.get<Expr>()) return b.integer(*size);
  if (const auto* number = datum.get<RuntimeNumber>()) return number->value;
  const DType dtype = type_of(datum);
  return b.scalar(*datum.number(), dtype);
}

void register_numbers(Registry& registry) {
  register_operators(registry);
  register_functions(registry);
  registry.add({"aten.sym_size", "aten.size"}, lower_size);
  registry.add({"aten.sym_numel", "aten.numel"}, [](Builder&, const Call& call) -> Datum {
    return sym::product(call.tensor("self")->shape());
  });
  registry.add("aten.dim", [](Builder&, const Call& call) -> Datum {
    return Expr(call.tensor("self")->rank());
  });
  registry.add({"aten.item", "aten._local_scalar_dense"}, lower_item);
}

}  // namespace onnxsmith::aten
