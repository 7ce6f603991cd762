// Pairs the quantized tensors of two models.
#include <algorithm>
#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "ops/arguments.h"
#include "verify/quantizers.h"
#include "verify/steps.h"

namespace onnxsmith::verify {
namespace {

ir::Values codes_of(const ir::Model& model) {
  ir::Values codes;
  for (const ir::Node* node : model.graph().nodes()) {
    if (gives_codes(*node) && !node->output()->unused()) codes.push_back(node->output());
  }
  return codes;
}

/// What two tensors share if one can stand for the other.
std::string form_of(const ir::Value& codes) {
  std::string form(name(codes.dtype()));
  for (const sym::Expr& size : codes.type.shape.value_or(ir::Shape())) {
    form += formatted(" {}", size.constant().value_or(-1));
  }
  return form;
}

std::string form_and_scale(const ir::Value& codes) {
  const ir::Node& node = *codes.producer();
  constexpr size_t kOutputScale = 6;
  const auto scale =
      ops::constant_tensor(node.input(node.is(ir::Op::QuantizeLinear) ? 1 : kOutputScale));
  const bool known = scale && scale->size() > 0 && is_arithmetic(scale->dtype());
  return formatted("{} {}", form_of(codes), known ? scale->to_doubles()[0] : 0.0);
}

/// A wrong pair can only make a right model fail: each anchor is compared before it is fed.
std::vector<Anchor> pair_codes(const ir::Model& reference, const ir::Model& candidate) {
  const ir::Values ours = codes_of(candidate);
  std::unordered_map<std::string_view, const ir::Value*> by_name;
  for (const ir::Value* codes : ours) by_name.emplace(codes->name, codes);
  // Without names, the candidate is a rewritten copy.
  const auto namesake = [&](const ir::Value& theirs) -> const ir::Value* {
    if (theirs.name.empty()) {
      return theirs.id() < candidate.value_count() ? candidate.value(theirs.id()).current()
                                                   : nullptr;
    }
    const auto found = by_name.find(theirs.name);
    return found != by_name.end() ? found->second : nullptr;
  };

  std::unordered_map<const ir::Value*, size_t> partners;
  std::unordered_map<std::string, std::deque<size_t>> unpaired;
  for (const ir::Value* theirs : codes_of(reference)) {
    const ir::Value* own = namesake(*theirs);
    if (own != nullptr && form_of(*own) == form_of(*theirs)) {
      partners.emplace(own, theirs->id());
    } else {
      unpaired[form_and_scale(*theirs)].push_back(theirs->id());
    }
  }
  std::vector<Anchor> anchors;
  for (const ir::Value* own : ours) {
    std::deque<size_t>& alike = unpaired[form_and_scale(*own)];
    if (!partners.contains(own) && !alike.empty()) {
      partners.emplace(own, alike.front());
      alike.pop_front();
    }
    if (partners.contains(own)) anchors.push_back({own->id(), formatted("#{}", partners[own])});
  }
  return anchors;
}

size_t id_of(const std::string& key) { return std::stoull(key.substr(1)); }

std::map<std::string, Tensor> values_of(const Side& side, const Sample& sample,
                                        const std::vector<std::string>& keys) {
  const auto copy = side.model.clone();
  ir::Graph& graph = copy->graph();
  while (!graph.outputs().empty()) graph.remove_output(graph.outputs().size() - 1);
  std::unordered_set<std::string_view> seen;
  for (const std::string& key : keys) {
    if (seen.insert(key).second) graph.add_output(&copy->value(id_of(key)), {.name = key});
  }
  ir::remove_dead_nodes(graph);
  std::map<std::string, Tensor> values;
  if (keys.empty()) return values;
  for (auto& [key, tensor] : Subject(*copy, side.options).run(sample)) values.emplace(key, tensor);
  return values;
}

}  // namespace

std::optional<StepVerdict> compare_in_steps(const Side& reference, const Side& candidate,
                                            const Sample& sample,
                                            std::span<const NamedTensor> actual,
                                            const Tolerance& tolerance) {
  const auto is_rounding = [](const ir::Node* node) { return gives_codes(*node); };
  if (std::ranges::none_of(ir::all_nodes(reference.model.graph()), is_rounding))
    return std::nullopt;
  const std::vector<Anchor> anchors = pair_codes(reference.model, candidate.model);
  const auto values = [&](const auto& keys) { return values_of(reference, sample, keys); };
  auto verdict = compare_in_steps(candidate, anchors, values, sample, actual, tolerance);
  if (verdict && verdict->fault) {
    std::string& tensor = verdict->fault->tensor;
    const auto anchor = std::ranges::find(anchors, tensor, &Anchor::key);
    if (anchor != anchors.end()) tensor = candidate.model.value(anchor->value).name;
  }
  return verdict;
}

}  // namespace onnxsmith::verify
