#include "api/export_check.h"

#include <algorithm>
#include <span>

#include "api/check.h"
#include "base/error.h"
#include "base/progress.h"
#include "io/onnx.h"
#include "verify/noise.h"
#include "verify/runnable.h"

namespace onnxsmith::api {
namespace {

/// Intermediates are compared this many at a time, to bound the memory that they take.
constexpr size_t kProbesAtOnce = 200;

std::string describe(const aten::Probe& probe) {
  const ir::Origin origin = probe.origin ? *probe.origin : ir::Origin();
  std::string text = origin.module.empty() ? "the top module" : "module " + quote(origin.module);
  if (!origin.source.empty()) text += ", at " + printable(origin.source);
  return text;
}

std::unique_ptr<ir::Model> with_probes(const ir::Model& model,
                                       std::span<const aten::Probe> probes) {
  auto copy = model.clone();
  ir::Graph& graph = copy->graph();
  while (!graph.outputs().empty()) graph.remove_output(graph.outputs().size() - 1);
  for (const aten::Probe& probe : probes) {
    graph.add_output(&copy->value(probe.value), {.name = "probe:" + probe.variable});
  }
  ir::remove_dead_nodes(graph);
  return copy;
}

}  // namespace

ExportCheck::ExportCheck(const aten::Lowered& lowered, Oracle& oracle, const CheckOptions& options)
    : lowered_(lowered),
      oracle_(oracle),
      options_(options),
      tolerance_(options.tolerance),
      trials_(oracle.run(lowered.updated)) {
  tolerance_.precision = verify::precision(*lowered.model);
}

verify::Sample ExportCheck::sample(const Trial& trial) const {
  verify::Sample sample;
  const ir::Values& inputs = lowered_.model->graph().inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    sample.inputs.push_back({inputs[i]->name, trial.inputs.at(i)});
  }
  return sample;
}

verify::Comparison ExportCheck::compare(verify::Subject& subject, const Trial& trial) const {
  const auto& ports = lowered_.model->graph().ports();
  std::vector<NamedTensor> expected;
  for (size_t i = 0; i < trial.outputs.size(); ++i) {
    expected.push_back({i < ports.size() ? ports[i].name : "", trial.outputs[i]});
  }
  verify::Comparison comparison;
  try {
    comparison = verify::compare(expected, subject.run(sample(trial)), tolerance_);
  } catch (const Error& error) {
    comparison = {.matches = false, .difference = error.what()};
  }
  if (!comparison.matches) {
    comparison.difference = formatted("on {}, {}", trial.description, comparison.difference);
  }
  return comparison;
}

verify::Comparison ExportCheck::compare(const ir::Model& candidate) {
  advisories_.clear();
  failed_trial_ = 0;
  unverified_.clear();
  verify::Comparison all;
  if (trials_.trials.empty()) return all;

  Progress progress("verifying", trials_.trials.size() + 1);
  io::check_model(*candidate.clone());
  verify::Subject subject(candidate, {.provider = options_.provider, .with_shapes = true});
  bool settled = false;
  for (size_t i = 0; i < trials_.trials.size() && all.matches; ++i) {
    progress.advance();
    const Trial& trial = trials_.trials[i];
    const verify::Comparison one = compare(subject, trial);
    if (!one.matches && verify::is_random(candidate)) {
      unverified_ = "the model draws random numbers, which differ between runtimes";
    } else if (!one.matches && trial.stake != Stake::Error) {
      (trial.stake == Stake::Warning ? advisories_.emplace_back() : unverified_) =
          formatted("the file differs from PyTorch {}. {}", one.difference, trial.advice);
    } else {
      all.add(one);
      settled |= one.doubt.empty();
      failed_trial_ = i;
    }
  }
  if (settled) all.doubt.clear();
  return all;
}

void ExportCheck::record(const verify::Comparison& comparison, Result& result) const {
  for (const auto* warnings : {&trials_.warnings, &advisories_}) {
    result.warnings.insert(result.warnings.end(), warnings->begin(), warnings->end());
  }
  if (trials_.trials.empty()) {
    note_unverified("the program has no example inputs; pass them as `args`", options_, result);
  } else if (!unverified_.empty()) {
    note_unverified(unverified_, options_, result);
  } else if (!comparison.doubt.empty()) {
    note_unverified(comparison.doubt, options_, result);
  } else if (comparison.compared == 0) {
    note_unverified("the outputs hold no finite element to compare", options_, result);
  } else {
    result.verified = true;
    result.max_error = comparison.max_error;
  }
}

std::string ExportCheck::locate_lowering_fault() const {
  const Trial& trial = trials_.trials.at(failed_trial_);
  for (std::span<const aten::Probe> rest = lowered_.probes; !rest.empty();) {
    const auto probes = rest.first(std::min(rest.size(), kProbesAtOnce));
    rest = rest.subspan(probes.size());
    std::vector<std::string> variables;
    for (const aten::Probe& probe : probes) variables.push_back(probe.variable);

    const auto expected = oracle_.trace(failed_trial_, variables);
    verify::Subject subject(*with_probes(*lowered_.model, probes), {.provider = options_.provider});
    const std::vector<NamedTensor> actual = subject.run(sample(trial));
    for (size_t i = 0; i < probes.size(); ++i) {
      const auto found = expected.find(probes[i].variable);
      if (found == expected.end()) continue;
      const verify::Comparison comparison =
          verify::compare({found->first, found->second}, actual.at(i).tensor, tolerance_);
      if (!comparison.matches) return describe(probes[i]) + "\n  " + comparison.difference;
    }
  }
  return {};
}

std::string ExportCheck::diagnose() {
  const std::string& advice = trials_.trials.at(failed_trial_).advice;
  const std::string tail = advice.empty() ? "" : "\n" + advice;
  if (const std::string fault = oracle_.locate_capture_fault(failed_trial_); !fault.empty()) {
    return formatted(
        "It starts in {}\nThe captured program already differs from the eager model there: look "
        "for Python state, or a branch that capture froze.{}",
        fault, tail);
  }
  try {
    if (const std::string fault = locate_lowering_fault(); !fault.empty()) {
      return formatted(
          "It starts in {}\nIf that step magnifies rounding, as a sort of near ties does, try "
          "other "
          "example inputs or a larger rtol.{}",
          fault, tail);
    }
  } catch (const Error& error) {
    return formatted("The intermediates could not be compared: {}{}", error.what(), tail);
  }
  return "No intermediate differs by more than the tolerance." + tail;
}

}  // namespace onnxsmith::api
