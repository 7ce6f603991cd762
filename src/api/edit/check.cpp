#include "api/edit/check.h"

#include <algorithm>

#include "api/check.h"
#include "api/name_lists.h"
#include "api/verdict.h"
#include "base/error.h"
#include "base/progress.h"
#include "verify/given.h"
#include "verify/noise.h"
#include "verify/runnable.h"

namespace onnxsmith::api::editing {
namespace {

/// The message of the error that `work` throws, or nothing.
template <typename Work>
std::string failure_of(const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

}  // namespace

std::vector<Pair> pair_in_order(const Tensors& expected, const Tensors& actual) {
  if (expected.size() != actual.size())
    fail("it gives {} tensors, not {}", actual.size(), expected.size());
  std::vector<Pair> pairs;
  for (size_t i = 0; i < expected.size(); ++i)
    pairs.push_back({{actual[i].name, expected[i].tensor}, actual[i].tensor});
  return pairs;
}

/// Each edit changes what the inputs are, so each takes only those of the user's that fit it.
verify::SampleOptions Checker::sample_options(const ir::Graph& graph,
                                              std::map<std::string, int64_t> sizes) {
  for (const auto& size : options_.symbolic_dims) {
    const std::string failure = failure_of([&] { verify::find_named_sizes(graph, {size}); });
    unfit_sizes_.emplace(size.first, failure);
    if (!failure.empty()) continue;
    used_sizes_.insert(size.first);
    sizes.insert(size);
  }
  verify::SampleOptions chosen{
      .given = options_.inputs, .sizes = std::move(sizes), .seed = options_.seed};
  const auto misfit = [&] { return failure_of([&] { verify::validate(graph, chosen); }); };
  const bool all_fit = misfit().empty();
  if (!all_fit) chosen.given.clear();
  for (const NamedTensor& input : options_.inputs) {
    if (!all_fit) {
      chosen.given.push_back(input);
      if (const std::string failure = misfit(); !failure.empty()) {
        unfit_inputs_.emplace(input.name, failure);
        chosen.given.pop_back();
        continue;
      }
    }
    used_inputs_.insert(input.name);
  }
  return chosen;
}

std::string Checker::compare(const Experiment& experiment) {
  const verify::SampleOptions sampling = sample_options(experiment.sampled, experiment.sizes);
  verify::SubjectOptions side = subject_options(options_);
  side.seeds_by_name = verify::random_nodes_pair_up(experiment.original, experiment.edited);
  std::optional<verify::Subject> subject;
  if (const std::string failure = failure_of([&] { subject.emplace(experiment.original, side); });
      !failure.empty()) {
    leave_unverified("the original does not load: " + failure);
    return {};
  }
  Progress progress("Comparing", 2 * (sampling.rounds + 1));
  std::vector<Trial> trials;
  verify::Samples samples =
      verify::find_samples(experiment.sampled, sampling, [&](const verify::Sample& sample) {
        trials.push_back(experiment.prepare(sample, *subject));
        progress.advance();
        return trials.back().expected;
      });
  if (trials.empty()) {
    leave_unverified(formatted("the original {}. Give it valid inputs or sizes", samples.failure));
    return {};
  }

  side.with_shapes = true;
  if (const std::string failure = failure_of([&] { subject.emplace(experiment.edited, side); });
      !failure.empty())
    return "it does not load: " + failure;
  verify::Tolerance tolerance = options_.tolerance;
  tolerance.precision = verify::precision(experiment.original);
  std::map<std::string, double> errors;
  std::map<std::string, bool> settled;
  for (size_t i = 0; i < trials.size(); ++i) {
    verify::Sample& sample = samples.found[i];
    sample.inputs = trials[i].inputs;
    std::vector<Pair> pairs;
    const std::string failure =
        failure_of([&] { pairs = trials[i].pair(trials[i].expected, subject->run(sample)); });
    if (!failure.empty()) return formatted("it fails on {}: {}", sample.description, failure);
    for (const auto& [expected, actual] : pairs) {
      const verify::Comparison found = verify::compare_across_types(expected, actual, tolerance);
      if (!found.matches) return found.difference + ", on " + sample.description;
      errors[expected.name] = std::max(errors[expected.name], found.max_error);
      settled[expected.name] |= found.compared > 0;
    }
    progress.advance();
  }

  for (std::string& warning : samples.warnings) warn(std::move(warning));
  std::vector<std::string> gaps;
  for (const auto& [name, error] : errors) {
    result_.output_errors[name] = std::max(result_.output_errors[name], error);
    result_.max_error = std::max(result_.max_error.value_or(0), error);
    if (!settled[name]) gaps.push_back(name);
  }
  if (errors.empty()) leave_unverified("the outputs hold nothing to compare");
  if (!gaps.empty())
    leave_unverified(
        quote_all(gaps) +
        " held nothing to compare: no elements, or only NaN, infinity or rounding noise");
  return {};
}

std::string Checker::try_to_run(const ir::Model& model,
                                const std::map<std::string, int64_t>& sizes) {
  verify::SampleOptions sampling = sample_options(model.graph(), sizes);
  sampling.rounds = 1;
  sampling.beyond_given = false;
  return failure_of([&] {
    verify::Subject subject(model, subject_options(options_));
    const verify::Samples samples = verify::find_samples(
        model.graph(), sampling, [&](const verify::Sample& sample) { return subject.run(sample); });
    if (samples.found.empty()) fail("it {}", samples.failure);
  });
}

void Checker::leave_unverified(const std::string& reason) {
  if (!unverified_) note_unverified(reason, options_, result_);
  unverified_ = true;
}

void Checker::warn(std::string warning) {
  if (std::ranges::count(result_.warnings, warning) == 0)
    result_.warnings.push_back(std::move(warning));
}

void Checker::finish() {
  for (const auto& [name, failure] : unfit_inputs_) {
    if (!used_inputs_.contains(name)) throw Error(failure);
  }
  for (const auto& [name, failure] : unfit_sizes_) {
    if (!used_sizes_.contains(name)) throw Error(failure);
  }
  if (unverified_) {
    result_.max_error.reset();
    result_.output_errors.clear();
  } else {
    result_.verified = true;
  }
}

}  // namespace onnxsmith::api::editing
