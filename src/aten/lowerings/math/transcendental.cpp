// Roots, exponentials, logarithms, trigonometry and the error function's family.
#include "emit/transcendental.h"

#include <cmath>
#include <numbers>

#include "aten/lowerings/math/common.h"

namespace onnxsmith::aten::math {
namespace {

using std::numbers::ln2;
using std::numbers::pi;
using std::numbers::sqrt2;

template <Op kOp>
Datum native(Builder& b, const Call& call) {
  return emit::real_function(kOp, floating_input(b, call));
}

template <Array (*kFormula)(const Array&)>
Datum unary(Builder& b, const Call& call) {
  const Array x = floating_input(b, call);
  return kFormula(x.precise()).to(x.dtype());
}

template <Array (*kFormula)(const Array&, const Array&)>
Datum binary(Builder& b, const Call& call) {
  const DType result = floating(common_type(call));
  const auto [x, y] = operands(b, call, result);
  return kFormula(x.precise(), y.precise()).to(result);
}

Array exp(const Array& x) { return x.apply(Op::Exp); }
Array log(const Array& x) { return x.apply(Op::Log); }
Array sqrt(const Array& x) { return x.apply(Op::Sqrt); }
Array exp2(const Array& x) { return power(2, x); }
Array to_radians(const Array& x) { return x * (pi / 180); }
Array to_degrees(const Array& x) { return x * (180 / pi); }

/// Exact at the powers of the base, so that rounding the result down or up gives their exponent.
template <int kBase>
Array logarithm(const Array& x) {
  const Array rough = log(x) / std::log(kBase);
  const Array whole = (rough + 0.5).apply(Op::Floor);
  return where(power(kBase, whole).equals(x), whole, rough);
}

Array sinc(const Array& x) { return where(x.equals(0), 1, (x * pi).apply(Op::Sin) / (x * pi)); }

Array entropy(const Array& x) {
  return where(x < 0, -INFINITY, where(x.equals(0), 0, -x * log(x)));
}

Datum logit(Builder& b, const Call& call) {
  const Array given = floating_input(b, call);
  Array x = given.precise();
  if (const double margin = call.real("eps", -1); margin >= 0) {
    x = where(x < margin, margin, minimum(x, 1 - x.like(margin)));
  }
  return log(x / (1 - x)).to(given.dtype());
}

template <Array (*kLog)(const Array&)>
Array times_log(const Array& x, const Array& y) {
  return where(x.equals(0) & !y.is_nan(), 0, x * kLog(y));
}

/// -|x - y|, and 0 for equal infinities.
Array negated_distance(const Array& x, const Array& y) {
  return where(x.equals(y), 0, -absolute(x - y));
}

Array log_add_exp2(const Array& x, const Array& y) {
  return maximum(x, y) + emit::log1p(exp2(negated_distance(x, y))) / ln2;
}

Array erfcx(const Array& x) {
  const Array tail = emit::scaled_erfc(absolute(x));
  return where(x < 0, 2 * exp(x * x) - tail, tail);
}

Array normal_cdf(const Array& x) { return (1 + emit::real_function(Op::Erf, x / sqrt2)) * 0.5; }

Array log_normal_cdf(const Array& x) {
  const Array t = x / sqrt2;
  const Array tail = emit::scaled_erfc(absolute(t)) * 0.5;
  return where(x < 0, log(tail) - t * t, emit::log1p(-tail * exp(-(t * t))));
}

/// The x, not negative, with erf(x) = `area`. `rest` is 1 - `area`, with the digits that lacks.
Array inverse_erf(const Array& area, const Array& rest) {
  const Array central = area < 0.5;
  const Array log_rest = where(central, emit::log1p(-area), log(rest));
  // Winitzki's formula gives three digits, and each of Newton's steps doubles them.
  constexpr double kShape = 0.147;
  const Array depth = -where(central, emit::log1p(-(area * area)), log_rest + emit::log1p(area));
  const Array centre = 2 / (pi * kShape) - depth * 0.5;
  Array x = sqrt(absolute(sqrt(centre * centre + depth / kShape) - centre));
  for (int step = 0; step < (x.dtype() == DType::Float64 ? 3 : 2); ++step) {
    const Array tail = emit::scaled_erfc(absolute(x));
    const Array inner = (area - emit::real_function(Op::Erf, x)) * exp(x * x);
    const Array outer = (log(tail) - x * x - log_rest) * tail;
    x = x + where(central, inner, outer) * (std::sqrt(pi) / 2);
  }
  return where(rest.equals(0), INFINITY, x);
}

Array erfinv(const Array& x) { return copy_sign(inverse_erf(absolute(x), 1 - absolute(x)), x); }

Array normal_quantile(const Array& p) {
  const Array signed_area = 2 * p - 1;
  return copy_sign(inverse_erf(absolute(signed_area), 2 * minimum(p, 1 - p)) * sqrt2, signed_area);
}

}  // namespace

Array atan2(const Array& y, const Array& x) {
  const Array rise = absolute(y);
  const Array run = absolute(x);
  // The quotient of two zeros counts as 0, and that of two infinities as 1.
  const Array slope = where(rise.equals(run), rise.apply(Op::Sign), rise / run);
  const Array angle = emit::real_function(Op::Atan, slope);
  return copy_sign(where(sign_bit(x), pi - angle, angle), y);
}

Array hypot(const Array& x, const Array& y) {
  // The squares themselves may be out of range.
  const Array longer = maximum(absolute(x), absolute(y));
  const Array ratio = minimum(absolute(x), absolute(y)) / where(longer > 0, longer, 1);
  return where(x.is_inf() | y.is_inf(), INFINITY, longer * sqrt(1 + ratio * ratio));
}

Array log_add_exp(const Array& x, const Array& y) {
  return maximum(x, y) + emit::log1p(exp(negated_distance(x, y)));
}

void register_transcendental(Registry& registry) {
  registry.add("aten.reciprocal", native<Op::Reciprocal>);
  registry.add("aten.sqrt", native<Op::Sqrt>);
  registry.add("aten.rsqrt", [](Builder& b, const Call& call) -> Datum {
    return sqrt(floating_input(b, call)).apply(Op::Reciprocal);
  });
  registry.add("aten.hypot", binary<hypot>);

  registry.add("aten.exp", native<Op::Exp>);
  registry.add({"aten.exp2", "aten.special_exp2"}, unary<exp2>);
  registry.add({"aten.expm1", "aten.special_expm1"}, unary<emit::expm1>);
  registry.add({"aten.sigmoid", "aten.special_expit"}, native<Op::Sigmoid>);
  registry.add("aten.log", native<Op::Log>);
  registry.add("aten.log2", unary<logarithm<2>>);
  registry.add("aten.log10", unary<logarithm<10>>);
  registry.add({"aten.log1p", "aten.special_log1p"}, unary<emit::log1p>);
  registry.add({"aten.logit", "aten.special_logit"}, logit);
  registry.add("aten.logaddexp", binary<log_add_exp>);
  registry.add("aten.logaddexp2", binary<log_add_exp2>);
  registry.add({"aten.xlogy", "aten.special_xlogy"}, binary<times_log<log>>);
  registry.add("aten.special_xlog1py", binary<times_log<emit::log1p>>);
  registry.add("aten.special_entr", unary<entropy>);

  registry.add("aten.sin", native<Op::Sin>);
  registry.add("aten.cos", native<Op::Cos>);
  registry.add("aten.tan", native<Op::Tan>);
  registry.add("aten.sinh", native<Op::Sinh>);
  registry.add("aten.cosh", native<Op::Cosh>);
  registry.add("aten.tanh", native<Op::Tanh>);
  registry.add({"aten.asin", "aten.arcsin"}, native<Op::Asin>);
  registry.add({"aten.acos", "aten.arccos"}, native<Op::Acos>);
  registry.add({"aten.atan", "aten.arctan"}, native<Op::Atan>);
  registry.add({"aten.asinh", "aten.arcsinh"}, native<Op::Asinh>);
  registry.add({"aten.acosh", "aten.arccosh"}, native<Op::Acosh>);
  registry.add({"aten.atanh", "aten.arctanh"}, native<Op::Atanh>);
  registry.add({"aten.atan2", "aten.arctan2"}, binary<atan2>);
  registry.add({"aten.sinc", "aten.special_sinc"}, unary<sinc>);
  registry.add("aten.deg2rad", unary<to_radians>);
  registry.add("aten.rad2deg", unary<to_degrees>);

  registry.add({"aten.erf", "aten.special_erf"}, native<Op::Erf>);
  registry.add({"aten.erfc", "aten.special_erfc"}, unary<emit::erfc>);
  registry.add({"aten.erfinv", "aten.special_erfinv"}, unary<erfinv>);
  registry.add("aten.special_erfcx", unary<erfcx>);
  registry.add("aten.special_ndtr", unary<normal_cdf>);
  registry.add("aten.special_log_ndtr", unary<log_normal_cdf>);
  registry.add("aten.special_ndtri", unary<normal_quantile>);
}

}  // namespace onnxsmith::aten::math
