#include "ir/graph.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "ir/model.h"

namespace onnxsmith::ir {
namespace {

// Positions leave gaps, so that a node can go between two others without renumbering.
constexpr uint64_t kAppendGap = uint64_t{1} << 32U;
constexpr uint64_t kInsertGap = uint64_t{1} << 20U;

void collect_nodes(const Graph& graph, std::vector<Node*>& nodes) {
  for (Node* node = graph.first(); node != nullptr; node = node->next()) {
    for (const Graph* subgraph : node->subgraphs()) collect_nodes(*subgraph, nodes);
    nodes.push_back(node);
  }
}

bool is_inside(const Graph* graph, const Node& owner) {
  while (graph != nullptr && graph->owner != &owner) graph = graph->parent();
  return graph != nullptr;
}

}  // namespace

Value* Graph::add_loose_value(std::string name, Type type) {
  Value* value = model_->new_value(this);
  value->name = std::move(name);
  value->type = std::move(type);
  return value;
}

Value* Graph::add_input(std::string name, Type type) {
  inputs_.push_back(add_loose_value(std::move(name), std::move(type)));
  model_->define_symbols(*inputs_.back());
  return inputs_.back();
}

void Graph::remove_input(size_t index) {
  inputs_.at(index)->graph_ = nullptr;
  inputs_.erase(inputs_.begin() + static_cast<ptrdiff_t>(index));
}

void Graph::add_output(Value* value, OutputPort port) {
  return_->set_input(ports_.size(), value);
  ports_.push_back(std::move(port));
}

void Graph::remove_output(size_t index) {
  Values kept = outputs();
  kept.erase(kept.begin() + static_cast<ptrdiff_t>(index));
  return_->set_inputs(kept);
  ports_.erase(ports_.begin() + static_cast<ptrdiff_t>(index));
}

std::vector<Node*> Graph::nodes() const {
  std::vector<Node*> nodes;
  nodes.reserve(size_);
  for (Node* node = first(); node != nullptr; node = node->next()) nodes.push_back(node);
  return nodes;
}

Node* Graph::insert(Node& before, Op op, const Values& inputs, Attributes attributes,
                    size_t outputs) {
  Node* node = model_->new_node(*this, op);
  node->attributes = std::move(attributes);
  node->set_inputs(inputs);
  for (size_t i = 0; i < outputs; ++i) node->add_output();
  for (Graph* subgraph : node->subgraphs()) subgraph->owner = node;
  link(*node, before);
  return node;
}

void Graph::move(Node& node, Node& before) {
  if (&node == &before) return;
  node.graph_->unlink(node);
  node.graph_ = this;
  for (Value* output : node.outputs_) {
    if (output != nullptr) output->graph_ = this;
  }
  link(node, before);
}

void Graph::remove(Node& node) {
  for (Graph* subgraph : node.subgraphs()) {
    // The subgraph may have gone to the node that replaces this one.
    if (subgraph->owner != &node) continue;
    subgraph->return_->set_inputs({});
    while (Node* last = subgraph->last()) subgraph->remove(*last);
  }
  node.set_inputs({});
  node.removed_ = true;
  unlink(node);
}

void Graph::link(Node& node, Node& before) {
  Node& after = *before.previous_;
  node.previous_ = &after;
  node.next_ = &before;
  after.next_ = before.previous_ = &node;
  ++size_;

  const uint64_t low = &after == return_ ? 0 : after.position_;
  const uint64_t room = before.position_ - low;
  if (room >= 2) {
    node.position_ = low + std::min(room / 2, &before == return_ ? kAppendGap : kInsertGap);
    return;
  }
  // Spread the shortest run of successors that has room, as Dietz and Sleator do.
  uint64_t count = 2;
  Node* stop = &before;
  for (; stop != return_ && stop->position_ - low <= count * count; ++count) stop = stop->next_;
  const uint64_t gap = std::min((stop->position_ - low) / count, kAppendGap);
  uint64_t position = low;
  for (Node* moved = &node; moved != stop; moved = moved->next_) moved->position_ = position += gap;
}

void Graph::unlink(Node& node) {
  node.previous_->next_ = node.next_;
  node.next_->previous_ = node.previous_;
  --size_;
}

std::vector<Node*> all_nodes(const Graph& graph) {
  std::vector<Node*> nodes;
  collect_nodes(graph, nodes);
  return nodes;
}

Values captured_values(const Node& node) {
  Values captured;
  std::unordered_set<const Value*> seen;
  const auto note = [&](const Values& values) {
    for (Value* value : values) {
      if (value != nullptr && !is_inside(value->graph(), node) && seen.insert(value).second) {
        captured.push_back(value);
      }
    }
  };
  for (const Graph* subgraph : node.subgraphs()) {
    for (const Node* inner : all_nodes(*subgraph)) {
      note(inner->inputs());
      for (const Graph* nested : inner->subgraphs()) note(nested->outputs());
    }
    note(subgraph->outputs());
  }
  return captured;
}

void remove_dead_nodes(Graph& graph) {
  for (Node* node = graph.last(); node != nullptr; node = node->previous()) {
    const auto dead = [](const Value* value) { return value == nullptr || value->unused(); };
    if (std::ranges::all_of(node->outputs(), dead)) {
      graph.remove(*node);
    } else {
      for (Graph* subgraph : node->subgraphs()) remove_dead_nodes(*subgraph);
    }
  }
}

}  // namespace onnxsmith::ir
