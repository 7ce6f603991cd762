#include "opt/arithmetic/sinking.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "opt/arithmetic/demands.h"
#include "opt/arithmetic/ledger.h"
#include "opt/arithmetic/span.h"

namespace onnxsmith::opt::arithmetic {
namespace {

/// The readers of a value that has more stay where they are.
constexpr size_t kMostReaders = 64;

struct Step {
  Node* node;
  std::vector<bool> is_small;
};

std::vector<Step> grow(const Value& start, Repetition& repetition) {
  std::vector<Step> steps;
  std::vector<Node*> pending;
  const auto reach_readers = [&](const Value* value) {
    if (value == nullptr || value->uses().size() > kMostReaders) return;
    for (const ir::Use& use : value->uses()) {
      if (&use.node->graph() == start.graph() && std::ranges::count(pending, use.node) == 0)
        pending.push_back(use.node);
    }
  };
  reach_readers(&start);
  while (!pending.empty() && steps.size() < kMostRegionNodes) {
    const auto first = std::ranges::min_element(
        pending, [](const Node* a, const Node* b) { return a->precedes(*b); });
    Node* node = *first;
    pending.erase(first);
    auto is_small = repetition.admit(*node);
    if (!is_small) continue;
    steps.push_back({node, std::move(*is_small)});
    std::ranges::for_each(node->outputs(), reach_readers);
  }
  return steps;
}

bool has_reader(const Value* value, const std::unordered_set<const Node*>& nodes, bool among) {
  return value != nullptr && std::ranges::any_of(value->uses(), [&](const ir::Use& use) {
           return nodes.contains(use.node) == among;
         });
}

}  // namespace

Outcome sink(const Value& repeated, Repetition& repetition) {
  std::vector<Step> steps = grow(repeated, repetition);
  // Layout at the region's end stays: grouped attention is known by an Expand and its Reshape.
  std::unordered_set<const Node*> moved;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    const auto leads_on = [&](const Value* output) { return has_reader(output, moved, true); };
    if (!is_layout(*step->node) || std::ranges::any_of(step->node->outputs(), leads_on))
      moved.insert(step->node);
  }
  std::erase_if(steps, [&](const Step& step) { return !moved.contains(step.node); });
  if (!steps.empty() && is_from_quantized(repeated.producer()->input(0)))
    return refuse(kIsQuantized);

  Outcome outcome;
  std::unordered_map<const Value*, Value*> small;
  for (const auto& [node, is_small] : steps) {
    Builder b(*node);
    Values inputs = node->inputs();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!is_small[i]) continue;
      Value*& form = small[inputs[i]];
      if (form == nullptr) form = repetition.shrink(b, *inputs[i]);
      inputs[i] = form;
    }
    const Values results = repetition.rebuild(b, *node, inputs);
    for (size_t i = 0; i < results.size(); ++i) {
      Value* output = node->output(i);
      small[output] = results[i];
      if (has_reader(output, moved, false))
        outcome.patch.push_back({output, repetition.restore(b, results[i], *output)});
    }
  }
  return outcome;
}

}  // namespace onnxsmith::opt::arithmetic
