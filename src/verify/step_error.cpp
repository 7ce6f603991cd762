#include "verify/step_error.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "base/error.h"
#include "verify/limits.h"

namespace onnxsmith::verify {
namespace {

using Numbers = std::vector<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
/// In steps. The least distance from a tie at which a code must be right.
constexpr double kNarrowestTie = 0.02;
constexpr double kLargestBiasError = 0.25;
/// Two floats that are closer, in steps, stand for one code.
constexpr double kSameCode = 0.01;
constexpr int64_t kOneCodeIn = 100;

std::string describe(double steps, int64_t count, int64_t total) {
  return formatted("by up to {:.3g} step{}, in {:.3g}% of its elements", steps,
                   std::fabs(steps - 1) < 5e-3 ? "" : "s", 100.0 * count / total);
}

double largest_magnitude(const Numbers& numbers) {
  double largest = 0;
  for (const double x : numbers) {
    if (std::isfinite(x)) largest = std::max(largest, std::fabs(x));
  }
  return largest;
}

StepError against_grid(const NamedTensor& expected, const Tensor& actual, const Unrounded& seen,
                       double rtol) {
  Numbers wanted = expected.tensor.to_doubles();
  Numbers got = actual.to_doubles();
  const Numbers inputs = seen.input.to_doubles();
  const Numbers scales = seen.scale.to_doubles();
  const Numbers zeros = seen.zero_point ? seen.zero_point->to_doubles() : Numbers(scales.size());
  const int64_t axis = seen.axis < 0 ? seen.axis + actual.rank() : seen.axis;
  const int64_t run = scales.size() == 1
                          ? actual.size()
                          : element_count(std::span(actual.dims()).subspan(axis + 1));
  const bool holds_codes = !is_float(actual.dtype());
  for (size_t i = 0; i < wanted.size(); ++i) {
    const size_t channel = i / run % scales.size();
    wanted[i] = holds_codes ? wanted[i] - zeros[channel] : wanted[i] / scales[channel];
    got[i] = holds_codes ? got[i] - zeros[channel] : got[i] / scales[channel];
  }

  const double reach = 0.5 + std::max(kNarrowestTie, rtol * largest_magnitude(wanted));
  StepError error;
  int64_t faults = 0;
  double worst = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const double off = std::fabs(wanted[i] - got[i]);
    if (off < kSameCode || (std::isnan(wanted[i]) && std::isnan(got[i]))) continue;
    const double scale = scales[i / run % scales.size()];
    const double exact = inputs[i] / scale;
    const double distance = std::max(std::fabs(exact - wanted[i]), std::fabs(exact - got[i]));
    const double excess = distance - reach - std::min(kLargestBiasError, seen.bias_error / scale);
    if (excess <= 0 && off > 0.5) {
      ++error.ties;
      continue;
    }
    // Less than a step apart, the two lie on different grids.
    error.excess.add((off > 0.5 ? excess : off) * scale);
    worst = std::max(worst, off);
    ++faults;
  }
  if (faults > 0) error.difference = "it is off " + describe(worst, faults, actual.size());
  return error;
}

StepError against_codes(const Tensor& expected, const Tensor& actual) {
  const Spread spread = spread_between(expected, actual);
  const auto count = static_cast<int64_t>(spread.squares);
  if (spread.largest <= 1 && count <= 1 + actual.size() / kOneCodeIn) return {.ties = count};
  return {.excess = spread, .difference = "it is off " + describe_steps(expected, actual, 1)};
}

}  // namespace

void Spread::add(double size) {
  if (std::isnan(size)) size = kInfinity;
  largest = std::max(largest, size);
  squares += size * size;
}

Spread spread_between(const Tensor& first, const Tensor& second) {
  const Numbers left = first.to_doubles();
  const Numbers right = second.to_doubles();
  Spread spread;
  for (size_t i = 0; i < std::min(left.size(), right.size()); ++i) {
    if (left[i] != right[i] && !(std::isnan(left[i]) && std::isnan(right[i]))) {
      spread.add(std::fabs(left[i] - right[i]));
    }
  }
  return spread;
}

std::string describe_steps(const Tensor& expected, const Tensor& actual, double step) {
  const Numbers wanted = expected.to_doubles();
  const Numbers got = actual.to_doubles();
  double worst = 0;
  int64_t count = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const double off = std::fabs(wanted[i] - got[i]) / step;
    worst = std::max(worst, off);
    count += off >= kSameCode ? 1 : 0;
  }
  return describe(worst, count, actual.size());
}

StepError measure_steps(const NamedTensor& expected, const Tensor& actual,
                        const Unrounded* unrounded, const Tolerance& tolerance) {
  const Comparison plain = compare_across_types(expected, actual, tolerance);
  if (plain.matches) return {};
  if (!std::isfinite(plain.max_error) || !is_arithmetic(actual.dtype())) {
    return {.excess = {kInfinity, kInfinity}, .difference = plain.difference};
  }
  const double rtol = default_limits(tolerance, DType::Float32).rtol;
  if (unrounded != nullptr && unrounded->input.dims() == actual.dims()) {
    return against_grid(expected, actual, *unrounded, rtol);
  }
  if (bits(actual.dtype()) == 8 && is_integer(actual.dtype())) {
    return against_codes(expected.tensor, actual);
  }
  return {.excess = spread_between(expected.tensor, actual), .difference = plain.difference};
}

}  // namespace onnxsmith::verify
