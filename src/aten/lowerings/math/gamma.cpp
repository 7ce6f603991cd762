// The logarithm of the gamma function and its derivative, by Stirling's series.
#include <array>
#include <cmath>
#include <numbers>

#include "aten/lowerings/math/common.h"
#include "emit/pointwise.h"

namespace onnxsmith::aten::math {
namespace {

using std::numbers::pi;

/// Each argument is raised by this much, to where the series converges.
constexpr int kShift = 10;
/// B(2), B(4), ...
constexpr std::array kBernoulli = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                   5.0 / 66, -691.0 / 2730, 7.0 / 6};

/// The sum of B(n) / divisor(n) / z^n over even n.
Array bernoulli_series(const Array& z, double (*divisor)(double n)) {
  const Array step = 1 / (z * z);
  Array sum = z.like(0);
  for (size_t k = kBernoulli.size(); k > 0; --k) {
    sum = (sum + kBernoulli[k - 1] / divisor(2.0 * static_cast<double>(k))) * step;
  }
  return sum;
}

/// pi * x, less whole multiples of pi.
Array reduced_angle(const Array& x) { return (x - emit::round_even(x)) * pi; }

Array log_gamma(const Array& given) {
  const Array x = where(given < 0, 1 - given, given);
  const Array z = x + kShift;
  Array result = (z - 0.5) * z.apply(Op::Log) - z + std::log(2 * pi) / 2 +
                 z * bernoulli_series(z, [](double n) { return n * (n - 1); });
  for (int k = 0; k < kShift; ++k) result = result - (x + k).apply(Op::Log);
  const Array reflected =
      (pi / absolute(reduced_angle(given).apply(Op::Sin))).apply(Op::Log) - result;
  return where(given.is_inf(), INFINITY, where(given < 0, reflected, result));
}

Array digamma(const Array& given) {
  const Array x = where(given < 0, 1 - given, given);
  const Array z = x + kShift;
  Array result = z.apply(Op::Log) - 0.5 / z - bernoulli_series(z, [](double n) { return n; });
  for (int k = 0; k < kShift; ++k) result = result - 1 / (x + k);
  const Array angle = reduced_angle(given);
  const Array reflected = result - pi * angle.apply(Op::Cos) / angle.apply(Op::Sin);
  return where(given < 0, where(angle.equals(0), NAN, reflected), result);
}

/// In float64: near the functions' zeros, terms of about 15 cancel.
template <Array (*kFunction)(const Array&)>
Datum of_self(Builder& b, const Call& call) {
  const Array x = floating_input(b, call);
  return kFunction(x.to(DType::Float64)).to(x.dtype());
}

Datum multivariate_log_gamma(Builder& b, const Call& call) {
  const Array x = floating_input(b, call);
  const int64_t order = call.integer("p");
  const Array offsets = tabulate(b, order, DType::Float64, [](double k) { return k / 2; });
  const Array sum = log_gamma(x.to(DType::Float64).unsqueeze({-1}) - offsets).sum({-1});
  return (sum + static_cast<double>(order * (order - 1)) * std::log(pi) / 4).to(x.dtype());
}

}  // namespace

void register_gamma(Registry& registry) {
  registry.add({"aten.lgamma", "aten.special_gammaln"}, of_self<log_gamma>);
  registry.add({"aten.digamma", "aten.special_digamma", "aten.special_psi"}, of_self<digamma>);
  registry.add({"aten.mvlgamma", "aten.special_multigammaln"}, multivariate_log_gamma);
}

}  // namespace onnxsmith::aten::math
