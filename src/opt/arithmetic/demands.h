// A walk upstream, in which readers ask something of the values that they read. A producer's turn
// comes after all its readers', so by then it is known whether they agree.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <unordered_map>
#include <vector>

#include "opt/vocabulary.h"

namespace onnxsmith::opt::arithmetic {

/// No region is larger, which keeps the rules linear in the graph.
inline constexpr size_t kMostRegionNodes = 192;

template <typename Demand>
class Demands {
 public:
  explicit Demands(const ir::Graph& graph) : graph_(graph) {}

  /// One use of `value` asks for `demand`.
  void add(const Value* value, const Demand& demand) {
    Entry& entry = entries_.try_emplace(value, Entry{demand}).first->second;
    entry.uses += entry.demand == demand ? 1 : 0;
    Node* producer = value->producer();
    if (producer != nullptr && &producer->graph() == &graph_ &&
        std::ranges::count(pending_, producer) == 0) {
      pending_.push_back(producer);
    }
  }

  /// The latest producer that has not had its turn; null at the end.
  Node* next() {
    if (pending_.empty()) return nullptr;
    const auto latest = std::ranges::max_element(
        pending_, [](const Node* a, const Node* b) { return a->precedes(*b); });
    Node* node = *latest;
    pending_.erase(latest);
    return node;
  }

  bool is_asked(const Value* value) const { return entries_.contains(value); }

  /// What every use of the value asks for.
  std::optional<Demand> agreed(const Value* value) const {
    const auto found = entries_.find(value);
    if (found == entries_.end() || found->second.uses != value->uses().size()) return std::nullopt;
    return found->second.demand;
  }

  /// What every use of all the node's outputs asks for.
  std::optional<Demand> agreed(const Node& node) const {
    std::optional<Demand> common;
    for (const Value* output : node.outputs()) {
      if (output == nullptr || output->unused()) continue;
      const std::optional<Demand> demand = agreed(output);
      if (!demand || (common && common != demand)) return std::nullopt;
      common = demand;
    }
    return common;
  }

 private:
  struct Entry {
    Demand demand;
    size_t uses = 0;
  };

  const ir::Graph& graph_;
  std::unordered_map<const Value*, Entry> entries_;
  std::vector<Node*> pending_;
};

}  // namespace onnxsmith::opt::arithmetic
