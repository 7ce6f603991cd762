#include "verify/steps.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <unordered_set>

#include "base/error.h"
#include "ops/quantization.h"
#include "verify/quantizers.h"
#include "verify/step_error.h"

namespace onnxsmith::verify {
namespace {

/// A quantizer that the reference does not show cannot be cut at. What follows it may differ by
/// these multiples of what it moves when all near ties go the other way: at most, and in the mean.
constexpr double kLargestMargin = 4;
constexpr double kMeanMargin = 2;

constexpr std::string_view kAnchorPrefix = "anchor:";

/// A tensor to compare, and where a run of the parts gives what concerns it.
struct Probe {
  std::string key;
  std::string node;
  size_t result = 0;
  /// Its quantizer's input, scale and zero point follow it.
  std::optional<Quantizer> quantizer;
};

/// A copy of the model in which each anchor is an input, and some of them are outputs too.
class Parts {
 public:
  Parts(const ir::Model& model, std::span<const Anchor> anchors) : model_(model.clone()) {
    ir::Graph& graph = model_->graph();
    own_inputs_ = graph.inputs().size();
    for (const Anchor& anchor : anchors) {
      ir::Value& value = model_->value(anchor.value);
      ir::Value* input = graph.add_input(std::string(kAnchorPrefix) + anchor.key, value.type);
      value.replace_with(input);
    }
    outputs_ = graph.outputs();
    while (!graph.outputs().empty()) graph.remove_output(graph.outputs().size() - 1);
  }

  void watch(const Anchor& anchor) { watch(model_->value(anchor.value), anchor.key); }
  void watch_outputs(std::span<const NamedTensor> expected) {
    for (size_t i = 0; i < outputs_.size(); ++i) watch(*outputs_[i], expected[i].name);
  }
  const std::vector<Probe>& probes() const { return probes_; }

  /// Drops what no probe needs, and gives the keys of the anchors that are still read.
  std::vector<std::string> trim() {
    ir::Graph& graph = model_->graph();
    ir::remove_dead_nodes(graph);
    std::vector<std::string> keys;
    for (size_t i = graph.inputs().size(); i-- > own_inputs_;) {
      if (graph.inputs()[i]->unused()) {
        graph.remove_input(i);
      } else {
        keys.push_back(graph.inputs()[i]->name.substr(kAnchorPrefix.size()));
      }
    }
    return keys;
  }

  std::vector<NamedTensor> run(const Sample& sample, const SubjectOptions& options,
                               std::optional<bool> ties_upwards = std::nullopt) const {
    if (!ties_upwards) return Subject(*model_, options).run(sample);
    const auto tipped = model_->clone();
    tip_ties(*tipped, *ties_upwards);
    return Subject(*tipped, options).run(sample);
  }

 private:
  void watch(ir::Value& value, const std::string& key) {
    ir::Graph& graph = model_->graph();
    const auto show = [&](ir::Value* shown) {
      if (shown == nullptr) return;
      graph.add_output(shown, {.name = formatted("probe:{}", graph.outputs().size())});
    };
    const ir::Node* node = value.producer();
    const Probe& probe =
        probes_.emplace_back(Probe{key, node != nullptr ? ir::describe(*node) : "",
                                   graph.outputs().size(), quantizer_behind(value)});
    show(&value);
    if (!probe.quantizer) return;
    show(probe.quantizer->input);
    show(probe.quantizer->scale);
    show(probe.quantizer->zero_point);
  }

  std::unique_ptr<ir::Model> model_;
  size_t own_inputs_ = 0;
  ir::Values outputs_;
  std::vector<Probe> probes_;
};

std::optional<Unrounded> unrounded(const Probe& probe, const std::vector<NamedTensor>& results) {
  if (!probe.quantizer) return std::nullopt;
  Unrounded seen = {.input = results.at(probe.result + 1).tensor,
                    .scale = results.at(probe.result + 2).tensor,
                    .axis = probe.quantizer->axis,
                    .bias_error = probe.quantizer->bias_error};
  if (probe.quantizer->zero_point != nullptr) seen.zero_point = results.at(probe.result + 3).tensor;
  return seen;
}

class StepCheck {
 public:
  StepCheck(const Side& candidate, const AnchorValues& reference, const Sample& sample,
            const Tolerance& tolerance)
      : options_(candidate.options), reference_(reference), sample_(sample), tolerance_(tolerance) {
    options_.with_shapes = false;
  }

  /// Gives the first fault. The last `outputs` probes are the model's outputs.
  std::optional<Culprit> check(Parts& parts, size_t outputs) {
    const std::vector<Probe>& probes = parts.probes();
    const size_t anchors = probes.size() - outputs;
    const std::vector<std::string> fed = parts.trim();
    std::vector<std::string> keys = fed;
    for (size_t i = 0; i < anchors; ++i) keys.push_back(probes[i].key);
    const std::map<std::string, Tensor> values = reference_(keys);
    for (const std::string& key : keys) {
      if (!values.contains(key)) fail("the reference lacks {}", quote(key));
    }
    Sample given = {.inputs = sample_.inputs, .most_seconds = sample_.most_seconds};
    for (const std::string& key : fed) {
      given.inputs.push_back({std::string(kAnchorPrefix) + key, values.at(key)});
    }

    const std::vector<NamedTensor> results = parts.run(given, options_);
    std::vector<NamedTensor> upwards, downwards;
    for (size_t i = 0; i < probes.size(); ++i) {
      const Probe& probe = probes[i];
      const NamedTensor expected =
          i < anchors ? NamedTensor{probe.key, values.at(probe.key)} : sample_.outputs[i - anchors];
      const auto seen = unrounded(probe, results);
      const StepError error = measure_steps(expected, results.at(probe.result).tensor,
                                            seen ? &*seen : nullptr, tolerance_);
      ties_ += error.ties;
      // Floats are anchored where a layer rounds them unseen. Their last bits may decide its ties.
      has_hidden_ties_ |= i < anchors && !seen && expected.tensor != results[probe.result].tensor;
      if (error.difference.empty()) continue;
      if (upwards.empty()) {
        upwards = parts.run(given, options_, true);
        downwards = parts.run(given, options_, false);
      }
      const size_t watched = probe.result + (seen ? 1 : 0);
      if (!is_explained(error.excess, upwards.at(watched).tensor, downwards.at(watched).tensor)) {
        return Culprit{probe.key, probe.node, error.difference};
      }
      has_hidden_ties_ = true;
    }
    return std::nullopt;
  }

  std::string describe_ties() const {
    if (has_hidden_ties_) return "rounding ties";
    return ties_ == 1 ? "1 rounding tie" : formatted("{} rounding ties", ties_);
  }
  bool found_ties() const { return ties_ > 0 || has_hidden_ties_; }

 private:
  static bool is_explained(const Spread& excess, const Tensor& upwards, const Tensor& downwards) {
    if (!std::isfinite(excess.largest)) return false;
    const Spread moved = spread_between(upwards, downwards);
    return std::isfinite(moved.largest) && excess.largest <= kLargestMargin * moved.largest &&
           excess.squares <= kMeanMargin * kMeanMargin * moved.squares;
  }

  SubjectOptions options_;
  const AnchorValues& reference_;
  const Sample& sample_;
  const Tolerance& tolerance_;
  int64_t ties_ = 0;
  bool has_hidden_ties_ = false;
};

/// The first output that differs, and by how much.
std::string describe_outputs(const ir::Graph& graph, std::span<const NamedTensor> expected,
                             std::span<const NamedTensor> actual, const Tolerance& tolerance) {
  for (size_t i = 0; i < expected.size(); ++i) {
    const Comparison found = compare_across_types(expected[i], actual[i].tensor, tolerance);
    if (found.matches) continue;
    const auto step = step_of(*graph.outputs()[i]);
    return formatted("{} is off {}", quote(expected[i].name),
                     step ? describe_steps(expected[i].tensor, actual[i].tensor, *step)
                          : formatted("by {:.2g} of its scale", found.max_error));
  }
  return "the outputs differ";
}

/// Each value once, as it is called now, without those that are gone or given.
std::vector<Anchor> live_anchors(const ir::Model& model, std::span<const Anchor> anchors) {
  std::vector<Anchor> live;
  std::unordered_set<const ir::Value*> seen;
  for (const Anchor& anchor : anchors) {
    const ir::Value* value = model.value(anchor.value).current();
    const ir::Node* node = value->producer();
    if (node != nullptr && !node->removed() && !value->unused() &&
        &node->graph() == &model.graph() && seen.insert(value).second) {
      live.push_back({value->id(), anchor.key});
    }
  }
  return live;
}

}  // namespace

std::optional<StepVerdict> compare_in_steps(const Side& candidate, std::span<const Anchor> anchors,
                                            const AnchorValues& reference, const Sample& sample,
                                            std::span<const NamedTensor> actual,
                                            const Tolerance& tolerance) {
  const ir::Graph& graph = candidate.model.graph();
  const size_t outputs = graph.outputs().size();
  const auto dims = [](const NamedTensor& output) { return output.tensor.dims(); };
  if (sample.outputs.size() != outputs || !ops::is_quantized(graph) ||
      !std::ranges::equal(sample.outputs, actual, {}, dims, dims)) {
    return std::nullopt;
  }
  const std::vector<Anchor> live = live_anchors(candidate.model, anchors);
  const std::string effect = describe_outputs(graph, sample.outputs, actual, tolerance);
  StepCheck check(candidate, reference, sample, tolerance);
  try {
    size_t next = 0;
    do {
      Parts parts(candidate.model, live);
      for (double elements = 0; next < live.size() && elements < kMostElements / 2; ++next) {
        parts.watch(live[next]);
        elements += estimate_elements(candidate.model.value(live[next].value));
      }
      const bool is_last = next == live.size();
      if (is_last) parts.watch_outputs(sample.outputs);
      if (auto fault = check.check(parts, is_last ? outputs : 0)) {
        return StepVerdict{std::move(fault), effect + ", which rounding ties do not explain"};
      }
    } while (next < live.size());
  } catch (const Error&) {
    return std::nullopt;
  }
  if (!check.found_ties()) return std::nullopt;
  return StepVerdict{
      .summary = formatted("{}, as {} went the other way. Given the same inputs, each quantized "
                           "layer matches apart from those",
                           effect, check.describe_ties())};
}

}  // namespace onnxsmith::verify
