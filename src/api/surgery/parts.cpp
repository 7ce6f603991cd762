#include "api/surgery/parts.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"

namespace onnxsmith::api::surgery {
namespace {

bool is_attached(const ir::Graph* graph) {
  for (; graph != nullptr && graph->owner != nullptr; graph = graph->parent()) {
    if (graph->owner->removed()) return false;
  }
  return graph != nullptr;
}

void collect(const ir::Graph& graph, bool with_subgraphs,
             std::unordered_set<const ir::Value*>& seen, ir::Values& found) {
  const auto note = [&](const ir::Values& values) {
    for (ir::Value* value : values) {
      if (value != nullptr && seen.insert(value).second) found.push_back(value);
    }
  };
  note(graph.inputs());
  for (const ir::Node* node = graph.first(); node != nullptr; node = node->next()) {
    note(node->inputs());
    note(node->outputs());
    if (!with_subgraphs) continue;
    for (const ir::Graph* subgraph : node->subgraphs()) collect(*subgraph, true, seen, found);
  }
  note(graph.outputs());
}

ir::Values collect(const ir::Graph& graph, bool with_subgraphs) {
  std::unordered_set<const ir::Value*> seen;
  ir::Values found;
  collect(graph, with_subgraphs, seen, found);
  return found;
}

/// The nodes that enclose this one, outermost first, and then itself.
std::vector<const ir::Node*> path_to(const ir::Node* node) {
  std::vector<const ir::Node*> path;
  for (; node != nullptr; node = node->graph().owner) path.insert(path.begin(), node);
  return path;
}

bool comes_first(const ir::Node* a, const ir::Node* b) {
  if (&a->graph() == &b->graph()) return a->precedes(*b);
  return std::ranges::lexicographical_compare(
      path_to(a), path_to(b), [](const ir::Node* x, const ir::Node* y) {
        return &x->graph() == &y->graph() ? x->precedes(*y)
                                          : x->graph().end().id() < y->graph().end().id();
      });
}

}  // namespace

bool is_live(const ir::Node& node) { return !node.removed() && is_attached(&node.graph()); }

bool is_live(const ir::Value& value) {
  if (value.constant() != nullptr) return true;
  const ir::Node* producer = value.producer();
  if (producer == nullptr) return is_attached(value.graph());
  return is_live(*producer) && producer->output(value.index()) == &value;
}

ir::Node& live_node(const ir::Model& model, size_t id) {
  ir::Node& node = model.node(id);
  if (node.is(ir::Op::Return)) fail("there is no such node");
  if (!is_live(node)) fail("{} has been removed from the graph", describe(node));
  return node;
}

ir::Value& live_value(const ir::Model& model, size_t id) {
  ir::Value& value = model.value(id);
  if (!is_live(value)) fail("the value {} has been removed from the graph", quote(value.name));
  return value;
}

ir::Graph& live_graph(const ir::Model& model, size_t id) {
  ir::Graph& graph = model.node(id).graph();
  if (!is_attached(&graph)) fail("the node that held this subgraph has been removed");
  return graph;
}

ir::Values values_of(const ir::Graph& graph) { return collect(graph, false); }
ir::Values all_values(const ir::Graph& graph) { return collect(graph, true); }

std::vector<ir::Node*> readers(const ir::Value& value) {
  std::vector<ir::Node*> nodes;
  for (const ir::Use& use : value.uses()) {
    if (!use.node->is(ir::Op::Return)) nodes.push_back(use.node);
  }
  std::ranges::sort(nodes, comes_first);
  nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
  return nodes;
}

}  // namespace onnxsmith::api::surgery
