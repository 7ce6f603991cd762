#include <algorithm>
#include <utility>

#include "base/error.h"
#include "ir/graph.h"
#include "ir/model.h"

namespace onnxsmith::ir {

Node* Value::producer(Op op) const {
  return producer_ != nullptr && producer_->is(op) ? producer_ : nullptr;
}

Node* Value::only_reader() const {
  return uses_.size() == 1 && !uses_[0].node->is(Op::Return) ? uses_[0].node : nullptr;
}

bool Value::is_graph_output() const {
  return std::ranges::any_of(uses_, [](const Use& use) { return use.node->is(Op::Return); });
}

const Shape& Value::shape() const {
  if (!type.shape) {
    unsupported("the rank of {} is not known",
                producer_ != nullptr ? "the result of " + describe(*producer_) : quote(name));
  }
  return *type.shape;
}

const sym::Expr& Value::dim(int64_t axis) const {
  if (axis < -rank() || axis >= rank()) fail("{} has no axis {}", to_string(type), axis);
  return shape()[axis < 0 ? axis + rank() : axis];
}

void Value::replace_with(Value* other) {
  if (other == this) return;
  while (!uses_.empty()) uses_.back().node->set_input(uses_.back().index, other);
  replacement_ = other;
  other->replacement_ = nullptr;
}

Value* Value::current() {
  Value* last = this;
  while (last->replacement_ != nullptr) last = last->replacement_;
  for (Value* step = this; step != last;) step = std::exchange(step->replacement_, last);
  return last;
}

int Node::opset() const { return graph_->opset; }

void Node::set_input(size_t index, Value* value) {
  if (index >= inputs_.size()) {
    inputs_.resize(index + 1);
    use_slots_.resize(index + 1);
  }
  if (Value* old = inputs_[index]) {
    const Use moved = old->uses_.back();
    old->uses_[use_slots_[index]] = moved;
    moved.node->use_slots_[moved.index] = use_slots_[index];
    old->uses_.pop_back();
  }
  inputs_[index] = value;
  if (value == nullptr) return;
  use_slots_[index] = value->uses_.size();
  value->uses_.push_back({.node = this, .index = index});
}

void Node::set_inputs(const Values& values) {
  for (size_t i = values.size(); i < inputs_.size(); ++i) set_input(i, nullptr);
  inputs_.resize(values.size());
  use_slots_.resize(values.size());
  for (size_t i = 0; i < values.size(); ++i) set_input(i, values[i]);
}

Value* Node::add_output() {
  Value* value = graph_->model().new_value(graph_);
  value->producer_ = this;
  value->index_ = outputs_.size();
  outputs_.push_back(value);
  return value;
}

void Node::omit_output(size_t index) { outputs_.at(index) = nullptr; }

std::vector<Graph*> Node::subgraphs() const {
  std::vector<Graph*> graphs;
  for (const Attribute& attribute : attributes) {
    if (const auto* one = std::get_if<Graph*>(&attribute.value)) graphs.push_back(*one);
    if (const auto* many = std::get_if<std::vector<Graph*>>(&attribute.value)) {
      graphs.insert(graphs.end(), many->begin(), many->end());
    }
  }
  return graphs;
}

Node* Node::next() const { return next_->is(Op::Return) ? nullptr : next_; }
Node* Node::previous() const { return previous_->is(Op::Return) ? nullptr : previous_; }

bool Node::sees(const Value& value) const {
  if (value.constant() != nullptr) return true;
  const Node* producer = value.producer();
  if (producer != nullptr && (producer->removed() || producer->output(value.index()) != &value)) {
    return false;
  }
  const Node* reader = this;
  while (reader != nullptr && reader->graph_ != value.graph()) reader = reader->graph_->owner;
  return reader != nullptr && (producer == nullptr || producer->precedes(*reader));
}

std::string describe(const Node& node) {
  std::string text = printable(node.type_name());
  if (!node.name.empty()) {
    text += " " + quote(node.name);
  } else if (node.output() != nullptr && !node.output()->name.empty()) {
    text += " that gives " + quote(node.output()->name);
  }
  if (!node.origin) return text;
  if (!node.origin->module.empty()) text += " in " + printable(node.origin->module);
  if (!node.origin->source.empty()) text += " (" + printable(node.origin->source) + ")";
  return text;
}

}  // namespace onnxsmith::ir
