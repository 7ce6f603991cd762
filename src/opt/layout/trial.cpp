#include "opt/layout/trial.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace onnxsmith::opt::layout {
namespace {

constexpr int64_t kNodeCost = 64;

bool has_computed_argument(const Node& node) {
  return !node.inputs().empty() &&
         std::any_of(node.inputs().begin() + 1, node.inputs().end(), [](const Value* argument) {
           return argument != nullptr && argument->constant() == nullptr;
         });
}

int64_t cost(const Node& node) {
  // Sizes are charged to the nodes that take them: layers share them, so the first is no dearer.
  if (holds_sizes(node.output())) return 0;
  const int64_t with_arguments = kNodeCost + (has_computed_argument(node) ? kNodeCost / 2 : 0);
  switch (node.op()) {
    case Op::Reshape:
    case Op::Slice:
    case Op::Pad:
      return with_arguments;
    case Op::Expand:
    case Op::Split:
      return with_arguments + 1;
    case Op::Tile:
      return with_arguments + 2;
    case Op::Gather:
    case Op::Transpose:
      return kNodeCost + 2;
    default:
      return kNodeCost;
  }
}

/// How many uses each value would have after a patch.
class UseCounts {
 public:
  explicit UseCounts(const std::vector<rewrite::Replacement>& patch) {
    for (const auto& [from, to] : patch) {
      if (to == nullptr || to == from) continue;
      count(to) += std::exchange(count(from), 0);
      replacements_[from] = to;
    }
  }

  bool is_dead(const Node& node) {
    return std::all_of(node.outputs().begin(), node.outputs().end(), [&](const Value* output) {
      return output == nullptr || count(output) == 0;
    });
  }

  /// Takes one use from the value, or from its replacement, and returns which.
  const Value* release(const Value* value) {
    if (const auto found = replacements_.find(value); found != replacements_.end()) {
      value = found->second;
    }
    --count(value);
    return value;
  }

 private:
  int64_t& count(const Value* value) {
    return counts_.try_emplace(value, std::ssize(value->uses())).first->second;
  }

  std::unordered_map<const Value*, int64_t> counts_;
  std::unordered_map<const Value*, const Value*> replacements_;
};

}  // namespace

Outcome Trial::if_cheaper(Outcome outcome) const { return judge(std::move(outcome), -1); }

Outcome Trial::unless_dearer(Outcome outcome) const { return judge(std::move(outcome), 0); }

Outcome Trial::judge(Outcome outcome, int64_t most_added_cost) const {
  int64_t added_nodes = 0;
  int64_t added_cost = 0;
  std::vector<const Node*> suspects;
  for (size_t id = first_new_; id < model_.node_count(); ++id) {
    const Node& node = model_.node(id);
    if (node.removed()) continue;
    suspects.push_back(&node);
    ++added_nodes;
    added_cost += cost(node);
  }
  for (const auto& replacement : outcome.patch) suspects.push_back(replacement.from->producer());

  UseCounts counts(outcome.patch);
  std::unordered_set<const Node*> dead;
  while (!suspects.empty()) {
    const Node* node = suspects.back();
    suspects.pop_back();
    if (node == nullptr || !counts.is_dead(*node) || !dead.insert(node).second) continue;
    --added_nodes;
    added_cost -= cost(*node);
    for (const Value* input : node->inputs()) {
      if (input != nullptr) suspects.push_back(counts.release(input)->producer());
    }
  }
  if (added_nodes > 0 || added_cost > most_added_cost) return refuse_as_no_gain();
  return outcome;
}

}  // namespace onnxsmith::opt::layout
