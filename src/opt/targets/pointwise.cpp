// Pointwise operators, as others.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/text.h"
#include "emit/arithmetic.h"
#include "emit/transcendental.h"
#include "opt/targets/recipe.h"

namespace onnxsmith::opt::targets {
namespace {

Array relu(const Array& x) { return x.apply(Op::Relu); }
Array exp(const Array& x) { return x.apply(Op::Exp); }
bool of_floats(const Draft& d) { return is_float(d.input().dtype()); }
float alpha(const Draft& d, float otherwise) { return d.node.attributes.real("alpha", otherwise); }

Array clip(const Array& x, double low, double high) {
  return x.with(emit::clip(x.builder(), x.value(), x.like(low).value(), x.like(high).value()));
}

Written subtract(const Draft& d) {
  return is_unsigned(d.input().dtype()) ? Written() : d.input(0) + -d.input(1);
}

Written divide(const Draft& d) {
  return of_floats(d) ? d.input(0) * d.input(1).apply(Op::Reciprocal) : Written();
}

Written constant_power(const Draft& d) {
  const Array x = d.input();
  const auto exponent = ops::constant_scalar(d.node.input(1));
  if (!exponent || d.input(1).rank() > x.rank() || (*exponent < 1 && !of_floats(d))) return {};
  const double size = std::abs(*exponent);
  if (size != 0.5 && (size != std::floor(size) || size < 1 || size > 8)) return {};
  Array result = size == 0.5 ? x.apply(Op::Sqrt) : x;
  for (int factors = 1; factors < size; ++factors) result = result * x;
  return *exponent < 0 ? result.apply(Op::Reciprocal) : result;
}

Written pairwise(const Draft& d) {
  const bool adds = d.node.is(Op::Sum) || d.node.is(Op::Mean);
  const size_t count = d.node.inputs().size();
  if (!adds && count == 2) return {};
  Array result = d.input(0);
  for (size_t i = 1; i < count; ++i)
    result = Array::binary(adds ? Op::Add : d.node.op(), result, d.input(i));
  return d.node.is(Op::Mean) ? result / static_cast<double>(count) : result;
}

Written extremum_by_clip(const Draft& d) {
  if (d.node.inputs().size() != 2) return {};
  const size_t constant = ops::constant_scalar(d.node.input(0)) ? 0 : 1;
  const Array x = d.input(1 - constant);
  if (!ops::constant_scalar(d.node.input(constant)) || d.input(constant).rank() > x.rank())
    return {};
  Value* bound = d.input(constant).reshape({}).value();
  return d.node.is(Op::Max) ? emit::clip(d.b, x.value(), bound, nullptr)
                            : emit::clip(d.b, x.value(), nullptr, bound);
}

Written extremum_by_choice(const Draft& d) {
  if (d.node.inputs().size() != 2) return {};
  const Array x = d.input(0);
  const Array y = d.input(1);
  return where(d.node.is(Op::Max) ? x < y : x > y, y, x);
}

Written extremum_by_opposite(const Draft& d) {
  if (d.node.inputs().size() != 2 || !of_floats(d)) return {};
  const Array first = -d.input(0);
  return -Array::binary(d.node.is(Op::Max) ? Op::Min : Op::Max, first, -d.input(1));
}

Written clip_by_extrema(const Draft& d) {
  Array x = d.input();
  if (d.b.opset() < 11) {
    const auto bounds = ops::as_clip(d.node);
    if (bounds->min) x = maximum(x, *bounds->min);
    return bounds->max ? minimum(x, *bounds->max) : x;
  }
  if (d.has(1)) x = maximum(x, d.input(1));
  return d.has(2) ? minimum(x, d.input(2)) : x;
}

Written clip_by_relu(const Draft& d) {
  // Larger bounds would round small elements away.
  constexpr double kLargestBound = 64;
  const auto bounds = ops::as_clip(d.node);
  if (!bounds || !of_floats(d) || std::abs(bounds->min.value_or(0)) > kLargestBound ||
      std::abs(bounds->max.value_or(0)) > kLargestBound)
    return {};
  Array x = d.input();
  if (bounds->min) x = *bounds->min == 0 ? relu(x) : relu(x - *bounds->min) + *bounds->min;
  return bounds->max ? relu(x * -1 + *bounds->max) * -1 + *bounds->max : x;
}

Array leak(const Array& x, const Array& slope) {
  const Array positive = relu(x);
  return positive + relu(-x) * -slope;
}

Written leaky_relu_by_max(const Draft& d) {
  const float slope = alpha(d, 0.01F);
  return slope > 0 && slope <= 1 ? maximum(d.input(), d.input() * slope) : Written();
}

Written softplus(const Draft& d) {
  const Array x = d.input().precise();
  const Array tail = (exp(-x.apply(Op::Abs)) + 1).apply(Op::Log);
  return (relu(x) + tail).to(d.input().dtype());
}

Written error_function(const Draft& d) {
  // Beyond it, float32 cannot tell the result from 1.
  constexpr double kReach = 4;
  if (!of_floats(d) || d.input().dtype() == DType::Float64) return {};
  const Array x = clip(d.input().precise(), -kReach, kReach);
  // erf(x) / x, as a function of x * x.
  const Array ratio =
      emit::approximate(x * x * (2 / (kReach * kReach)) + -1, 16, [](long double t) {
        const long double at = kReach * std::sqrt((t + 1) / 2);
        return std::erf(at) / at;
      });
  return (x * ratio).to(d.input().dtype());
}

Written gelu(const Draft& d) {
  const Array x = d.input();
  const bool by_tanh = d.node.attributes.text("approximate", "none") == "tanh";
  const Array step =
      by_tanh ? ((x * x * 0.044715 + 1) * x * std::sqrt(2 / std::numbers::pi)).apply(Op::Tanh)
              : (x * (1 / std::numbers::sqrt2)).apply(Op::Erf);
  return (step + 1) * x * 0.5;
}

Written mirrored_comparison(const Draft& d) {
  const Op mirrored = d.node.is(Op::Less)          ? Op::Greater
                      : d.node.is(Op::Greater)     ? Op::Less
                      : d.node.is(Op::LessOrEqual) ? Op::GreaterOrEqual
                                                   : Op::LessOrEqual;
  return Array::binary(mirrored, d.input(1), d.input(0));
}

Written infinity_test(const Draft& d) {
  const Array x = d.input();
  const bool positive = d.integer("detect_positive", 1) != 0;
  const bool negative = d.integer("detect_negative", 1) != 0;
  if (!positive && !negative) return {};
  return (positive && negative ? x.apply(Op::Abs) : positive ? x : -x) > highest(x.dtype());
}

Written logic_by_arithmetic(const Draft& d) {
  const Array x = d.input().to(DType::Float32);
  if (d.node.is(Op::Not)) return (x + -1).to(DType::Bool);
  const Op op = d.node.is(Op::And) ? Op::Mul : d.node.is(Op::Or) ? Op::Add : Op::Sub;
  return Array::binary(op, x, d.input(1).to(DType::Float32)).to(DType::Bool);
}

Written choice_by_arithmetic(const Draft& d) {
  const DType dtype = d.input(1).dtype();
  if (dtype == DType::Bool) return {};
  for (const Value* branch : {d.node.input(1), d.node.input(2)}) {
    if (!is_float(dtype)) break;
    if (branch->constant() == nullptr) {
      d.assumptions.emplace_back(
          "the target lacks Where, so that multiplies by 0 and 1, which needs finite operands");
      continue;
    }
    for (const double element : branch->constant()->to_doubles()) {
      if (!std::isfinite(element)) return {};
    }
  }
  const Array chosen = d.input(0).to(dtype);
  const Array first = chosen * d.input(1);
  return first + (1 - chosen) * d.input(2);
}

Written sign(const Draft& d) {
  const Array x = d.input();
  const Array positive = (x > 0).to(x.dtype());
  return positive - (x < 0).to(x.dtype());
}

bool may_overflow_when_doubled(const Array& x) {
  const auto numbers = ops::constant_ints(x.value());
  return !numbers || std::ranges::any_of(*numbers, [&](int64_t number) {
    return 2 * std::abs(static_cast<double>(number)) > highest(x.dtype());
  });
}

/// With the dividend's sign.
Array truncated_remainder(const Array& x, const Array& y) { return x - x / y * y; }

Written remainder(const Draft& d) {
  if (of_floats(d)) return {};
  const Array y = d.input(1);
  const Array rest = truncated_remainder(d.input(0), y);
  if (d.integer("fmod", 0) != 0 || is_unsigned(y.dtype())) return rest;
  if (!may_overflow_when_doubled(y)) return truncated_remainder(rest + y, y);
  return where(((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0)), rest + y, rest);
}

/// For a target that cannot choose. Computed integers of 32 bits and more are mostly sizes.
Written remainder_of_modest_divisor(const Draft& d) {
  const Array y = d.input(1);
  if (of_floats(d) || d.integer("fmod", 0) != 0 || is_unsigned(y.dtype()) ||
      bits(y.dtype()) < bits(DType::Int32) || ops::constant_ints(y.value())) {
    return {};
  }
  d.assumptions.push_back(formatted(
      "the target has no Mod of {0}, so twice the divisor must fit in {0}", name(y.dtype())));
  return truncated_remainder(truncated_remainder(d.input(0), y) + y, y);
}

}  // namespace

void add_pointwise_recipes(Recipes& all) {
  using enum Op;
  using D = const Draft&;
  // clang-format off
  all.add({Identity}, {[](D d) -> Written { return d.input(); }});
  all.add({Sub}, {subtract});
  all.add({Neg}, {[](D d) -> Written { return d.input() * -1; },
                  [](D d) -> Written { return 0.0 - d.input(); }});
  all.add({Div}, {divide});
  all.add({Reciprocal}, {[](D d) -> Written { return 1 / d.input(); },
                         [](D d) -> Written { return power(d.input(), -1); }});
  all.add({Pow}, {constant_power});
  all.add({Sqrt}, {[](D d) -> Written { return power(d.input(), 0.5); }});
  all.add({Mod}, {remainder, remainder_of_modest_divisor});
  all.add({Abs}, {[](D d) -> Written { return is_unsigned(d.input().dtype()) ? d.input() : maximum(d.input(), -d.input()); },
                  [](D d) -> Written { return leak(d.input(), d.input().like(-1)); }});
  all.add({Sign}, {sign});
  all.add({Ceil}, {[](D d) -> Written { return -(-d.input()).apply(Floor); }});
  all.add({Floor}, {[](D d) -> Written { return -(-d.input()).apply(Ceil); }});
  all.add({Sum, Mean}, {pairwise});
  all.add({Max, Min}, {pairwise, extremum_by_clip, extremum_by_opposite, extremum_by_choice});
  all.add({Clip}, {clip_by_extrema, clip_by_relu});
  all.add({Relu}, {[](D d) -> Written { return maximum(d.input(), 0.0); }});
  all.add({LeakyRelu}, {leaky_relu_by_max,
                        [](D d) -> Written { return leak(d.input(), d.input().like(alpha(d, 0.01F))); }});
  all.add({PRelu}, {[](D d) -> Written { return leak(d.input(), d.input(1)); }});
  all.add({HardSigmoid}, {[](D d) -> Written {
    return clip(d.input() * alpha(d, 0.2F) + d.node.attributes.real("beta", 0.5F), 0, 1);
  }});
  all.add({Sigmoid}, {[](D d) -> Written { return (exp(-d.input()) + 1).apply(Reciprocal); },
                      [](D d) -> Written { return (d.input() * 0.5).apply(Tanh) * 0.5 + 0.5; }});
  all.add({Tanh}, {[](D d) -> Written { return (d.input() * 2).apply(Sigmoid) * 2 + -1; }});
  all.add({Softplus}, {softplus});
  all.add({Erf}, {error_function});
  all.add({Gelu}, {gelu});
  all.add({Tan}, {[](D d) -> Written { const Array sine = d.input().apply(Sin); return sine / d.input().apply(Cos); }});
  all.add({Less, Greater, LessOrEqual, GreaterOrEqual}, {mirrored_comparison});
  all.add({IsNaN}, {[](D d) -> Written { return d.input().differs(d.input()); }});
  all.add({IsInf}, {infinity_test});
  all.add({And, Or, Xor, Not}, {logic_by_arithmetic});
  all.add({Where}, {choice_by_arithmetic});
  // clang-format on
}

}  // namespace onnxsmith::opt::targets
