#include "api/export_check.h"

#include <algorithm>
#include <span>
#include <unordered_set>

#include "api/check.h"
#include "api/export_ranking.h"
#include "api/verdict.h"
#include "base/error.h"
#include "base/progress.h"
#include "emit/legalize.h"
#include "emit/plugins.h"
#include "io/onnx.h"
#include "ops/quantization.h"
#include "verify/noise.h"
#include "verify/quantizers.h"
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

bool is_quantized_dynamically(const ir::Value& value) {
  return std::ranges::any_of(value.uses(), [](const ir::Use& use) {
    return use.index == 0 && use.node->is(ir::Op::QuantizeLinear) &&
           use.node->input(1)->constant() == nullptr;
  });
}

/// The variables that hold codes, or floats on a grid. A dynamic layer keeps its codes to itself,
/// so its input and its result stand for them.
std::vector<verify::Anchor> anchors_of(const aten::Lowered& lowered) {
  std::vector<verify::Anchor> anchors;
  std::unordered_set<const ir::Value*> anchored;
  for (const aten::Probe& probe : lowered.probes) {
    const ir::Value& value = *lowered.model->value(probe.value).current();
    const ir::Node* node = value.producer();
    if (node == nullptr) continue;
    const bool is_rounded = !anchored.contains(node->input(0)) && verify::quantizer_behind(value);
    if (is_rounded || is_quantized_dynamically(value) || ops::finishes_integer_product(*node)) {
      anchors.push_back({probe.value, probe.variable});
      anchored.insert(&value);
    }
  }
  return anchors;
}

}  // namespace

ExportCheck::ExportCheck(const aten::Lowered& lowered, Oracle& oracle, const CheckOptions& options)
    : lowered_(lowered),
      oracle_(oracle),
      options_(options),
      tolerance_(options.tolerance),
      trials_(oracle.run(lowered.updated)) {}

verify::Sample ExportCheck::sample(const Trial& trial) const {
  verify::Sample sample;
  const ir::Values& inputs = lowered_.model->graph().inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    sample.inputs.push_back({inputs[i]->name, trial.inputs.at(i)});
  }
  const auto& ports = lowered_.model->graph().ports();
  for (size_t i = 0; i < trial.outputs.size(); ++i) {
    sample.outputs.push_back({i < ports.size() ? ports[i].name : "", trial.outputs[i]});
  }
  return sample;
}

std::vector<NamedTensor> ExportCheck::example() const {
  return trials_.trials.empty() ? std::vector<NamedTensor>() : sample(trials_.trials[0]).inputs;
}

verify::Comparison ExportCheck::compare(const ir::Model& candidate, verify::Subject& subject,
                                        size_t trial) {
  const verify::Sample given = sample(trials_.trials[trial]);
  verify::Comparison comparison;
  std::vector<NamedTensor> actual;
  try {
    actual = subject.run(given);
    comparison = verify::compare(given.outputs, actual, tolerance_);
  } catch (const Error& error) {
    comparison = {.matches = false, .difference = error.what()};
  }
  if (!comparison.matches) {
    if (const auto ranked = compare_with_same_ranking(lowered_, candidate, oracle_, trial, given,
                                                      subject_options(options_), tolerance_)) {
      comparison = ranked->comparison;
      note_ties(trial, ranked->summary);
    }
  }
  if (!comparison.matches && !tolerance_.rtol && !tolerance_.atol) {
    excuse_ties(candidate, trial, given, actual, comparison);
  }
  if (!comparison.matches) {
    comparison.difference =
        formatted("on {}, {}", trials_.trials[trial].description, comparison.difference);
  }
  return comparison;
}

void ExportCheck::excuse_ties(const ir::Model& candidate, size_t trial,
                              const verify::Sample& sample, const std::vector<NamedTensor>& actual,
                              verify::Comparison& comparison) {
  const auto values = [&](const std::vector<std::string>& keys) {
    return oracle_.trace(trial, keys);
  };
  const auto found =
      verify::compare_in_steps({candidate, subject_options(options_)}, anchors_of(lowered_), values,
                               sample, actual, tolerance_);
  if (!found) return;
  quantized_fault_ = found->fault;
  if (found->fault) {
    comparison.difference = found->summary;
    return;
  }
  int64_t elements = 0;
  for (const NamedTensor& output : actual) elements += output.tensor.size();
  comparison.excuse(elements);
  note_ties(trial, found->summary);
}

void ExportCheck::note_ties(size_t trial, const std::string& summary) {
  if (ties_.empty()) ties_ = formatted("on {}, {}", trials_.trials[trial].description, summary);
}

verify::Comparison ExportCheck::compare(const ir::Model& candidate) {
  advisories_.clear();
  failed_trial_ = 0;
  unverified_.clear();
  ties_.clear();
  tolerance_.precision = std::ranges::max(
      {verify::precision(*lowered_.model), verify::precision(candidate)}, {}, epsilon);
  verify::Comparison all;
  if (trials_.trials.empty()) return all;

  Progress progress("verifying", trials_.trials.size() + 1);
  const auto standard = candidate.clone();  // The checker knows no plugin.
  emit::expand_plugins(*standard);
  emit::legalize(*standard);
  io::check_model(*standard);
  verify::SubjectOptions with_shapes = subject_options(options_);
  with_shapes.with_shapes = true;
  verify::Subject subject(candidate, with_shapes);
  bool settled = false;
  for (size_t i = 0; i < trials_.trials.size() && all.matches; ++i) {
    progress.advance();
    const Trial& trial = trials_.trials[i];
    quantized_fault_.reset();
    const verify::Comparison one = compare(candidate, subject, i);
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
    result.output_errors = comparison.errors;
    if (!ties_.empty()) result.warnings.push_back(ties_);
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
    verify::Subject subject(*with_probes(*lowered_.model, probes), subject_options(options_));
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
  if (quantized_fault_) {
    return formatted(
        "It starts in {}\n  given PyTorch's inputs there, {}\nLook for a wrong scale or zero "
        "point. PyTorch's own sums saturate on x86 without VNNI, if weights and activations both "
        "have 8 bits: quantize with reduce_range=True, or convert with "
        "torch.backends.quantized.engine = 'qnnpack'.{}",
        quantized_fault_->node, quantized_fault_->difference, tail);
  }
  try {
    if (const std::string fault = locate_lowering_fault(); !fault.empty()) {
      return formatted(
          "It starts in {}\nIf that step magnifies rounding, as a sort of near ties does, try "
          "other example inputs or a larger rtol.{}",
          fault, tail);
    }
  } catch (const Error& error) {
    return formatted("The intermediates could not be compared: {}{}", error.what(), tail);
  }
  return "No intermediate differs by more than the tolerance." + tail;
}

}  // namespace onnxsmith::api
