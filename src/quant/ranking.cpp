#include "quant/ranking.h"

#include <algorithm>

#include "base/progress.h"
#include "quant/judge.h"
#include "quant/runner.h"

namespace onnxsmith::quant {
namespace {

/// In multiply-adds: about ten seconds of one core.
constexpr double kWorkForRanking = 4e11;
constexpr double kMostSamples = 8;

Tensor flag(bool value) { return Tensor::from_ints(DType::Bool, {}, Ints{value ? 1 : 0}); }

}  // namespace

std::vector<double> measure_layers(ModelWriter& writer, const Plan& plan, Ranges ranges,
                                   std::span<const Batch> samples, double work,
                                   const Options& options) {
  std::vector<size_t> tried;
  for (size_t i = 0; i < plan.size(); ++i) {
    if (plan[i] != Form::Float) tried.push_back(i);
  }
  std::vector<double> errors(plan.size());
  if (tried.empty()) return errors;
  const double affordable = kWorkForRanking / (work * static_cast<double>(tried.size()) + 1);
  samples = samples.first(
      std::min(samples.size(), static_cast<size_t>(std::clamp(affordable, 1.0, kMostSamples))));

  Progress progress("Ranking layers", samples.size() * tried.size());
  const run::Session session = deploy(*writer.write_switchable(plan, ranges), options.session);
  std::vector<Tally> tallies(tried.size(), Tally(options.metric));
  for (const Batch& sample : samples) {
    std::vector<NamedTensor> inputs;
    for (const size_t layer : tried)
      inputs.push_back({ModelWriter::switch_name(layer), flag(false)});
    inputs.insert(inputs.end(), sample.inputs.begin(), sample.inputs.end());
    const std::vector<NamedTensor> expected = session.run(inputs);
    for (size_t i = 0; i < tried.size(); ++i, progress.advance()) {
      inputs[i].tensor = flag(true);
      tallies[i].add(expected, session.run(inputs), sample.samples);
      inputs[i].tensor = flag(false);
    }
  }

  // A metric that counts wrong answers sees nothing in most single layers.
  const auto is_seen = [](const Tally& tally) { return tally.result().error > 0; };
  const bool by_metric = 4 * std::ranges::count_if(tallies, is_seen) >= 3 * std::ssize(tallies);
  for (size_t i = 0; i < tried.size(); ++i) {
    const Measured measured = tallies[i].result();
    double& error = errors[tried[i]];
    for (const auto& [name, of_output] : measured.outputs) error = std::max(error, of_output);
    if (by_metric) error = std::max(measured.error, 0.0);
  }
  return errors;
}

}  // namespace onnxsmith::quant
