// Signs, rounding, and the parts of a float.
#include <cmath>
#include <numbers>

#include "aten/lowerings/math/common.h"
#include "emit/pointwise.h"

namespace onnxsmith::aten::math {
namespace {

template <Array (*kFunction)(const Array&)>
Datum of_self(Builder& b, const Call& call) {
  return kFunction(input(b, call));
}

Array negate(const Array& x) { return -x; }

Array sign(const Array& x) {
  if (x.dtype() == DType::Bool) return x;
  const Array result = x.apply(Op::Sign);
  return is_float(x.dtype()) ? where(x.is_nan(), 0, result) : result;
}

template <Op kOp>
Array round_towards(const Array& x) {
  return is_float(x.dtype()) ? x.apply(kOp) : x;
}

Array fraction(const Array& x) { return x - truncate(x); }

Datum round(Builder& b, const Call& call) {
  const Array x = input(b, call);
  if (!is_float(x.dtype())) return x;
  const int64_t decimals = call.integer("decimals", 0);
  if (decimals == 0) return emit::round_even(x);
  const double scale = std::pow(10.0, std::abs(static_cast<double>(decimals)));
  const Array wide = x.precise();
  if (decimals > 0) return (emit::round_even(wide * scale) / scale).to(x.dtype());
  return (emit::round_even(wide / scale) * scale).to(x.dtype());
}

Datum copysign(Builder& b, const Call& call) {
  const auto [x, y] = operands(b, call, floating(common_type(call)));
  return copy_sign(absolute(x), y);
}

/// x * 2^exponent, in two steps, as the power alone may be out of range.
Array scale_by_two(const Array& x, const Array& exponent) {
  const Array half = (exponent * 0.5).apply(Op::Floor);
  return x * power(2, half) * power(2, exponent - half);
}

/// The e for which |x| / 2^e is in [0.5, 1), as a float; 0 for zero, infinity and NaN.
Array binary_exponent(const Array& x) {
  const Array given = absolute(x);
  const Array size = where((given > 0) & (given < INFINITY), given, 0.5);
  const Array guess = (size.apply(Op::Log) * std::numbers::log2e).apply(Op::Floor) + 1;
  const Array mantissa = scale_by_two(size, -guess);
  return guess + (mantissa >= 1).to(x.dtype()) - (mantissa < 0.5).to(x.dtype());
}

Datum frexp(Builder& b, const Call& call) {
  const Array x = input(b, call);
  const Array exponent = binary_exponent(x.precise());
  return Datum::List{scale_by_two(x.precise(), -exponent).to(x.dtype()), exponent.to(DType::Int32)};
}

Datum ldexp(Builder& b, const Call& call) {
  const DType result = floating(common_type(call));
  const auto [x, exponent] = operands(b, call, working_type(result));
  const bool whole = !is_float(common_type(call, {"other"}));
  return (whole ? scale_by_two(x, exponent) : x * power(2, exponent)).to(result);
}

Datum nextafter(Builder& b, const Call& call) {
  const DType result = common_type(call);
  const auto [x, target] = operands(b, call, working_type(result));
  const double most = highest(result);
  // The gap between subnormal numbers. The smallest normal number is about 4 / most.
  const double finest = std::ldexp(epsilon(result), 1 - std::ilogb(most));
  const Array rises = target > x;
  const Array exponent = binary_exponent(x);
  // Towards zero from a power of two, numbers lie twice as close.
  const Array narrows = absolute(scale_by_two(x, -exponent)).equals(0.5) & (rises ^ (x > 0));
  const Array gap = scale_by_two(where(narrows, 0.25, x.like(0.5)) * epsilon(result), exponent);
  const Array step = where(x.equals(0), finest, maximum(gap, finest));
  const Array moved = where(x.is_inf(), x.apply(Op::Sign) * most, where(rises, x + step, x - step));
  return where(rises | (target < x), moved, where(x.is_nan(), x, target)).to(result);
}

}  // namespace

Array absolute(const Array& x) {
  return x.dtype() == DType::Bool || is_unsigned(x.dtype()) ? x : x.apply(Op::Abs);
}

Array sign_bit(const Array& x) {
  return is_float(x.dtype()) ? (x < 0) | (x.apply(Op::Reciprocal) < 0) : x < 0;
}

Array copy_sign(const Array& magnitude, const Array& sign) {
  return magnitude * where(sign_bit(sign), -1, magnitude.like(1));
}

Array truncate(const Array& x) {
  return is_float(x.dtype()) ? where(x > 0, x.apply(Op::Floor), x.apply(Op::Ceil)) : x;
}

void register_rounding(Registry& registry) {
  registry.add({"aten.abs", "aten.absolute"}, of_self<absolute>);
  registry.add({"aten.neg", "aten.negative"}, of_self<negate>);
  registry.add({"aten.sign", "aten.sgn"}, of_self<sign>);
  registry.add("aten.signbit", of_self<sign_bit>);
  registry.add("aten.copysign", copysign);
  registry.add("aten.floor", of_self<round_towards<Op::Floor>>);
  registry.add("aten.ceil", of_self<round_towards<Op::Ceil>>);
  registry.add({"aten.trunc", "aten.fix"}, of_self<truncate>);
  registry.add("aten.frac", of_self<fraction>);
  registry.add({"aten.round", "aten.special_round"}, round);
  registry.add("aten.frexp", frexp);
  registry.add("aten.ldexp", ldexp);
  registry.add("aten.nextafter", nextafter);
}

}  // namespace onnxsmith::aten::math
