#include "quant/judge.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "base/progress.h"
#include "quant/runner.h"
#include "tensor/recipes.h"
#include "tensor/statistics.h"

namespace onnxsmith::quant {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr uint64_t kMostBytesKept = 256 << 20;
/// The margin is this many standard errors, and at least a share that shrinks with the samples.
constexpr double kStandardErrors = 2;
constexpr double kLeastMarginOfOne = 0.15;

}  // namespace

Tally::Term Tally::squares(const Tensor& expected, const Tensor& actual) {
  if (expected.dims() != actual.dims()) return {kInfinity, 1};
  if (!is_arithmetic(expected.dtype())) return {expected == actual ? 0 : kInfinity, 1};
  if (const auto found = tensor::difference(expected, actual); found.is_finite())
    return {found.squared_error, found.squared_expected};
  // NaN and infinity count for nothing where they meet their like.
  const std::vector<double> wanted = expected.to_doubles();
  const std::vector<double> got = actual.to_doubles();
  Term term{0, 0};
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (std::isfinite(wanted[i]) && std::isfinite(got[i])) {
      term.amount += (got[i] - wanted[i]) * (got[i] - wanted[i]);
      term.weight += wanted[i] * wanted[i];
    } else if (wanted[i] != got[i] && !(std::isnan(wanted[i]) && std::isnan(got[i]))) {
      return {kInfinity, 1};
    }
  }
  return term;
}

Tally::Estimate Tally::estimate(std::span<const Term> terms) {
  double amount = 0, weight = 0, scatter = 0;
  for (const Term& term : terms) {
    amount += term.amount;
    weight += term.weight;
  }
  const double value = amount == 0 ? 0 : amount / weight;
  if (!std::isfinite(value) || weight == 0) return {value, value};
  for (const Term& term : terms) scatter += std::pow(term.amount - value * term.weight, 2);
  const auto count = static_cast<double>(terms.size());
  const double standard_error = count > 1 ? std::sqrt(scatter * count / (count - 1)) / weight : 0;
  return {value, value + std::max(kStandardErrors * standard_error,
                                  std::abs(value) * kLeastMarginOfOne / std::sqrt(count))};
}

void Tally::add(std::span<const NamedTensor> expected, std::span<const NamedTensor> actual,
                int64_t samples) {
  if (metric_) {
    const double score = metric_(expected, actual);
    const auto weight = static_cast<double>(samples);
    scores_.push_back({std::isnan(score) ? kInfinity : score * weight, weight});
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    std::vector<Term>& terms = outputs_[expected[i].name];
    const Tensor& wanted = expected[i].tensor;
    if (actual.size() != expected.size()) {
      terms.push_back({kInfinity, 1});
      continue;
    }
    const Tensor& got = actual[i].tensor;
    const bool by_sample = samples > 1 && wanted.rank() > 0 && wanted.dims()[0] == samples &&
                           got.dims() == wanted.dims() && is_arithmetic(wanted.dtype());
    if (!by_sample) terms.push_back(squares(wanted, got));
    for (int64_t row = 0; by_sample && row < samples; ++row)
      terms.push_back(squares(tensor::slice(wanted, 0, row, 1), tensor::slice(got, 0, row, 1)));
  }
}

Measured Tally::result() const {
  Measured measured;
  for (const auto& [name, terms] : outputs_) {
    const auto [value, bound] = estimate(terms);
    measured.outputs[name] = std::sqrt(value);
    measured.error = std::max(measured.error, std::sqrt(value));
    measured.bound = std::max(measured.bound, std::sqrt(bound));
  }
  if (metric_) {
    const auto [value, bound] = estimate(scores_);
    measured.error = value;
    measured.bound = bound;
  }
  return measured;
}

Judge::Judge(const ir::Model& source, std::vector<Batch> batches, const Options& options)
    : options_(options), batches_(std::move(batches)) {
  const run::Session session = deploy(source, options.session);
  uint64_t bytes = 0;
  for (const Batch& batch : batches_) {
    if (bytes > kMostBytesKept) break;
    check_interrupt();
    for (NamedTensor& output : expected_.emplace_back(session.run(batch.inputs))) {
      // The session's arena would stay alive with the tensor.
      output.tensor = detached(output.tensor);
      bytes += output.tensor.byte_size();
    }
  }
  batches_.resize(expected_.size());
}

Measured Judge::measure(const ir::Model& candidate) const {
  Progress progress("Measuring the error", batches_.size());
  const run::Session session = deploy(candidate, options_.session);
  Tally tally(options_.metric);
  for (size_t i = 0; i < batches_.size(); ++i, progress.advance())
    tally.add(expected_[i], session.run(batches_[i].inputs), batches_[i].samples);
  return tally.result();
}

int64_t Judge::samples() const {
  int64_t count = 0;
  for (const Batch& batch : batches_) count += batch.samples;
  return count;
}

}  // namespace onnxsmith::quant
