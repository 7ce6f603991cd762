// Sums, products, quotients and powers, element by element.
#include <cmath>

#include "aten/lowerings/math/common.h"
#include "ops/views.h"

namespace onnxsmith::aten::math {
namespace {

/// Whether `dtype`, a 16-bit float, would lose more of a scalar operand than its last digits.
bool outgrows(const Datum& operand, DType dtype) {
  const Value* tensor = operand.tensor();
  if (operand.is_none() || (tensor != nullptr && tensor->dtype() == dtype)) return false;
  if (tensor != nullptr && tensor->rank() > 0) return false;
  if (dtype != DType::Float16) return false;
  const auto number = tensor != nullptr ? ops::constant_scalar(tensor) : operand.number();
  if (!number) return true;
  const double size = std::abs(*number);
  constexpr double kSmallestNormal = 0x1p-14;
  return std::isfinite(size) && size != 0 && (size > highest(dtype) || size < kSmallestNormal);
}

/// PyTorch multiplies and divides 16-bit floats by a scalar that it keeps as float32.
DType product_type(const Call& call, DType result) {
  return outgrows(call["other"], result) ? working_type(result) : result;
}

/// `first` plus or minus alpha times `second`.
Datum combine(Builder& b, const Call& call, Op op, std::string_view first,
              std::string_view second) {
  const DType result = common_type(call);
  const DType dtype = outgrows(call["alpha"], result) ? working_type(result) : result;
  const Array x = input(b, call, first, dtype);
  return Array::binary(op, x, scaled(input(b, call, second, dtype), call["alpha"])).to(result);
}

Datum add(Builder& b, const Call& call) { return combine(b, call, Op::Add, "self", "other"); }
Datum sub(Builder& b, const Call& call) { return combine(b, call, Op::Sub, "self", "other"); }
Datum rsub(Builder& b, const Call& call) { return combine(b, call, Op::Sub, "other", "self"); }

Datum mul(Builder& b, const Call& call) {
  const DType result = common_type(call);
  const auto [x, y] = operands(b, call, product_type(call, result));
  return (x * y).to(result);
}

/// The remainder with the dividend's sign.
Array fmod(const Array& x, const Array& y) {
  return x.with(x.builder().op(Op::Mod, {x.value(), y.value()}, {{"fmod", int64_t{1}}}));
}

/// Whether a remainder is not zero and has another sign than the divisor.
Array opposes(const Array& rest, const Array& divisor) {
  if (const auto number = ops::constant_scalar(divisor.value())) {
    return *number < 0 ? rest > 0 : rest < 0;
  }
  return rest * divisor.apply(Op::Sign) < 0;
}

Datum divide(Builder& b, const Call& call, std::string_view rounding) {
  const DType common = common_type(call);
  const DType result = rounding.empty() ? floating(common) : common;
  const auto [x, y] = operands(b, call, product_type(call, result));
  if (rounding == "floor") return floor_divide(x.precise(), y.precise()).to(result);
  if (rounding == "trunc") return truncate((x / y).to(result));
  if (!rounding.empty()) fail("rounding mode {} is unknown", quote(rounding));
  return (x / y).to(result);
}

Datum remainder(Builder& b, const Call& call) {
  const auto [x, y] = operands(b, call);
  if (!is_float(x.dtype())) return x % y;
  const Array rest = fmod(x, y);
  return where(opposes(rest, y), rest + y, rest);
}

// ONNX Runtime raises integers to a power through doubles, which round beyond 53 bits.

Array integer_power(const Array& base, int64_t exponent) {
  if (exponent == 0) return emit::full(base.builder(), base.shape(), 1, base.dtype());
  if (exponent == 1) return base;
  const Array root = integer_power(base, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * base;
}

Array integer_power(const Array& base, const Array& exponent) {
  // Squaring an odd number this often gives 1 in the type's bits, and an even one 0.
  const int steps = std::min(bits(base.dtype()), 63);
  Array square = base.to(DType::Int64);
  const Array wide = exponent.to(DType::Int64);
  Array rest = absolute(wide);
  Array result = square.like(1);
  for (int step = 0; step < steps; ++step) {
    result = where((rest % 2).equals(0), result, result * square);
    square = square * square;
    rest = rest / 2;
  }
  const Array vanishes = (wide < 0) & absolute(base.to(DType::Int64)).differs(1);
  return where(vanishes, 0, result).to(base.dtype());
}

Datum raise(Builder& b, const Call& call, DType dtype) {
  const Array base = input(b, call, "self", dtype);
  const Datum& exponent = call["exponent"];
  if (dtype == DType::Bool) return base | !input(b, call, "exponent", dtype);
  if (!is_float(dtype)) {
    const auto* whole = exponent.get<Expr>();
    if (whole != nullptr && whole->constant() >= 0) return integer_power(base, *whole->constant());
    return integer_power(base, input(b, call, "exponent", dtype));
  }
  // PyTorch takes roots here, which differ from powers at -0 and at minus infinity.
  if (exponent.number() == 0.5) return base.apply(Op::Sqrt);
  if (exponent.number() == -0.5) return base.apply(Op::Sqrt).apply(Op::Reciprocal);
  return power(base, input(b, call, "exponent", dtype));
}

Datum square(Builder& b, const Call& call) {
  const Array x = input(b, call, "self", result_type({call["self"], Expr(2)}));
  return x * x;
}

/// self + value * tensor1 (times or over) tensor2
template <Op kOp>
Datum add_scaled(Builder& b, const Call& call) {
  const DType result = common_type(call, {"self", "tensor1", "tensor2"});
  const DType dtype = working_type(result);
  const Array term = Array::binary(kOp, scaled(input(b, call, "tensor1", dtype), call["value"]),
                                   input(b, call, "tensor2", dtype));
  return (input(b, call, "self", dtype) + term).to(result);
}

Datum lerp(Builder& b, const Call& call) {
  const DType result = common_type(call, {"self", "end", "weight"});
  const DType dtype = working_type(result);
  const Array start = input(b, call, "self", dtype);
  const Array end = input(b, call, "end", dtype);
  return interpolate(start, end, input(b, call, "weight", dtype)).to(result);
}

Array greatest_common_divisor(const Array& first, const Array& second) {
  // Euclid's algorithm is slowest on Fibonacci numbers, which grow by 0.69 bits a step.
  const int steps = bits(first.dtype()) * 3 / 2;
  Array x = absolute(first);
  Array y = absolute(second);
  for (int step = 0; step < steps; ++step) {
    const Array done = y.equals(0);
    const Array rest = x % where(done, 1, y);
    x = where(done, x, y);
    y = rest;
  }
  return x;
}

Datum lcm(Builder& b, const Call& call) {
  const auto [x, y] = operands(b, call);
  return absolute(x / maximum(greatest_common_divisor(x, y), 1) * y);
}

}  // namespace

Array floor_divide(const Array& x, const Array& y) {
  if (is_unsigned(x.dtype())) return x / y;
  if (!is_float(x.dtype())) {
    // The short form, which shape inference follows, overflows just above the lowest integer.
    const double divisor = ops::constant_scalar(y.value()).value_or(0);
    const bool is_power_of_two = divisor >= 1 && std::exp2(std::ilogb(divisor)) == divisor;
    if (is_power_of_two || (divisor > 0 && x.value()->contents)) return (x - x % y) / y;
    const Array truncated = x / y;
    return truncated - opposes(x - truncated * y, y).to(x.dtype());
  }
  // As Python does it: floor(x / y) is one too high where the quotient rounds up to an integer.
  const Array rest = fmod(x, y);
  const Array quotient = (x - rest) / y - opposes(rest, y).to(x.dtype());
  const Array below = quotient.apply(Op::Floor);
  const Array result = below + (quotient - below > 0.5).to(x.dtype());
  return ops::constant_scalar(y.value()).value_or(0) != 0 ? result
                                                          : where(y.equals(0), x / y, result);
}

Array interpolate(const Array& start, const Array& end, const Array& weight) {
  // Measuring from the nearer end makes both ends exact.
  const Array span = end - start;
  const auto from_start = [&] { return start + weight * span; };
  const auto from_end = [&] { return end - (1 - weight) * span; };
  if (const auto number = ops::constant_scalar(weight.value())) {
    return std::abs(*number) < 0.5 ? from_start() : from_end();
  }
  return where(absolute(weight) < 0.5, from_start(), from_end());
}

void register_arithmetic(Registry& registry) {
  registry.add("aten.add", add);
  registry.add({"aten.sub", "aten.subtract"}, sub);
  registry.add("aten.rsub", rsub);
  registry.add({"aten.mul", "aten.multiply"}, mul);
  registry.add({"aten.div", "aten.divide", "aten.true_divide"}, [](Builder& b, const Call& call) {
    return divide(b, call, call.text("rounding_mode", ""));
  });
  registry.add("aten.floor_divide",
               [](Builder& b, const Call& call) { return divide(b, call, "floor"); });
  registry.add("aten.remainder", remainder);
  registry.add("aten.fmod", [](Builder& b, const Call& call) -> Datum {
    const auto [x, y] = operands(b, call);
    return fmod(x, y);
  });
  registry.add("aten.pow", [](Builder& b, const Call& call) {
    return raise(b, call, common_type(call, {"self", "exponent"}));
  });
  registry.add("aten.float_power",
               [](Builder& b, const Call& call) { return raise(b, call, DType::Float64); });
  registry.add("aten.square", square);
  registry.add("aten.addcmul", add_scaled<Op::Mul>);
  registry.add("aten.addcdiv", add_scaled<Op::Div>);
  registry.add("aten.lerp", lerp);
  registry.add("aten.gcd", [](Builder& b, const Call& call) -> Datum {
    const auto [x, y] = operands(b, call);
    return greatest_common_divisor(x, y);
  });
  registry.add("aten.lcm", lcm);
}

}  // namespace onnxsmith::aten::math
