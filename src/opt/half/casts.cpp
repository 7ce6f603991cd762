// Float16 pays at weights and products. Elsewhere it pays only if it takes no further casts.
#include <algorithm>
#include <unordered_set>

#include "opt/half/forms.h"
#include "opt/half/plan.h"

namespace onnxsmith::opt::half {
namespace {

/// A larger constant counts as a weight.
constexpr int64_t kMostLightElements = 4096;
/// With more readers than this, one of them hardly decides whether a value needs a cast.
constexpr size_t kMostReadersWeighed = 256;

bool pays_for_casts(const Node* node) {
  return is_heavy(*node) || std::ranges::any_of(node->inputs(), [](const Value* input) {
           return is_float32(input) && input->constant() != nullptr &&
                  input->constant()->size() > kMostLightElements;
         });
}

/// The node's float32 inputs and outputs that a run computes, each once.
std::vector<const Value*> operands(const Node& node) {
  std::vector<const Value*> values;
  std::unordered_set<const Value*> seen;
  for (const Values* side : {&node.inputs(), &node.outputs()}) {
    for (const Value* value : *side) {
      if (is_float32(value) && !value->constant() && seen.insert(value).second)
        values.push_back(value);
    }
  }
  return values;
}

/// The converted nodes that make or read a value.
std::vector<const Node*> converted_ends(const Value& value, const Plan& plan) {
  std::vector<const Node*> nodes;
  if (value.producer() != nullptr) nodes.push_back(value.producer());
  for (const ir::Use& use : value.uses()) nodes.push_back(use.node);
  std::erase_if(nodes, [&](const Node* node) { return !plan.converts(*node); });
  return nodes;
}

bool is_half(const Value& value, const Plan& plan) {
  const Node* producer = value.producer();
  return producer != nullptr && plan.converts(*producer) &&
         output_follows(*producer, value.index());
}

bool needs_cast(const Value* value, const Plan& plan) {
  if (value->uses().size() > kMostReadersWeighed) return true;
  const bool half = is_half(*value, plan);
  return std::ranges::any_of(value->uses(), [&](const ir::Use& use) {
    return !reads_any_type(*use.node) &&
           half != (plan.converts(*use.node) && input_follows(*use.node, use.index));
  });
}

/// Keeps the nodes that no path of float16 values joins to one that pays.
void keep_idle_regions(const std::vector<Node*>& nodes, std::vector<const Node*> paying,
                       Plan& plan) {
  std::unordered_set<const Node*> reached(paying.begin(), paying.end());
  std::unordered_set<const Value*> crossed;
  while (!paying.empty()) {
    const Node* node = paying.back();
    paying.pop_back();
    for (const Value* value : operands(*node)) {
      if (!is_half(*value, plan) || !crossed.insert(value).second) continue;
      for (const Node* next : converted_ends(*value, plan)) {
        if (reached.insert(next).second) paying.push_back(next);
      }
    }
  }
  for (const Node* node : nodes) {
    if (plan.converts(*node) && !reached.contains(node)) plan.keep(node->id(), Reason::FewerCasts);
  }
}

/// Keeps each light node that has fewer casts around it in float32.
void straighten_borders(const std::vector<Node*>& nodes, Plan& plan) {
  std::vector<const Node*> pending(nodes.rbegin(), nodes.rend());
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    if (!plan.converts(*node) || pays_for_casts(node)) continue;
    const std::vector<const Value*> values = operands(*node);
    const auto casts = [&] {
      return std::ranges::count_if(values, [&](const Value* x) { return needs_cast(x, plan); });
    };
    const auto in_half = casts();
    plan.converted.erase(node->id());
    if (casts() >= in_half) {
      plan.converted.insert(node->id());
      continue;
    }
    plan.keep(node->id(), Reason::FewerCasts);
    for (const Value* value : values) {
      if (value->uses().size() > kMostReadersWeighed) continue;
      std::ranges::copy(converted_ends(*value, plan), std::back_inserter(pending));
    }
  }
}

}  // namespace

Plan with_fewer_casts(const ir::Model& model, Plan plan) {
  const std::vector<Node*> nodes = ir::all_nodes(model.graph());
  // In a model without layers, the light nodes are all that the user can have meant.
  if (std::ranges::none_of(nodes, pays_for_casts)) return plan;
  std::vector<const Node*> paying;
  std::ranges::copy_if(nodes, std::back_inserter(paying), [&](const Node* node) {
    return plan.converts(*node) && pays_for_casts(node);
  });
  keep_idle_regions(nodes, std::move(paying), plan);
  straighten_borders(nodes, plan);
  return plan;
}

}  // namespace onnxsmith::opt::half
