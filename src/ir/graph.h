// Values, nodes and graphs. The model owns them all and frees none before its own end, so a pointer
// stays valid after its node is removed. A graph's nodes are always in topological order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/attribute.h"
#include "ir/op.h"
#include "ir/type.h"
#include "tensor/tensor.h"

namespace onnxsmith::ir {

class Graph;
class Model;
class Node;
class Value;

using Values = std::vector<Value*>;

/// Where a node comes from. Messages quote it; only `module` reaches a file, in the node's name.
struct Origin {
  /// "layer1.0.conv1"
  std::string module;
  /// The user's line: "/path/model.py:12: x = self.conv(x)".
  std::string source;
};

struct Use {
  Node* node = nullptr;
  size_t index = 0;
};

/// A node's output, a graph's input, or a constant. A constant belongs to no graph: every graph may
/// read it, and the writer finds it a place.
class Value {
 public:
  /// May be empty or repeated; the writer makes names unique. Graph outputs have their own.
  std::string name;
  Type type;
  /// The elements of a small integer or bool tensor, row-major, where they are known.
  std::optional<std::vector<sym::Expr>> contents;
  Declaration declaration;
  /// Makes an input overridable. It is not a constant.
  std::optional<Tensor> default_value;
  /// Serialized TensorProto fields of an initializer that mean nothing to us.
  std::string initializer_extras;
  /// A sparse initializer, as a serialized SparseTensorProto. It is not a constant either.
  std::string sparse_initializer;

  /// Unique in the model, and rising in the order of creation.
  size_t id() const { return id_; }
  const Tensor* constant() const { return constant_ ? &*constant_ : nullptr; }
  /// Null for inputs and constants.
  Node* producer() const { return producer_; }
  /// The producer, if it is an `op`.
  Node* producer(Op op) const;
  /// Which output of the producer it is.
  size_t index() const { return index_; }
  /// Null for constants.
  Graph* graph() const { return graph_; }

  /// Includes uses in subgraphs and as a graph's output, in no useful order.
  const std::vector<Use>& uses() const { return uses_; }
  bool unused() const { return uses_.empty(); }
  /// The node of the one use, if there is only one and it is not a graph's output.
  Node* only_reader() const;
  bool is_graph_output() const;

  DType dtype() const { return type.dtype; }
  bool has_shape() const { return type.shape.has_value(); }
  // These throw `Unsupported` if the rank is not known.
  const Shape& shape() const;
  int64_t rank() const { return static_cast<int64_t>(shape().size()); }
  /// The axis may be negative.
  const sym::Expr& dim(int64_t axis) const;

  /// Points every use at `other`, which must be visible to them all.
  void replace_with(Value* other);
  /// The value that has taken this one's place, after any number of replacements; else itself.
  Value* current();

 private:
  friend class Graph;
  friend class Model;
  friend class Node;

  size_t id_ = 0;
  std::optional<Tensor> constant_;
  Node* producer_ = nullptr;
  size_t index_ = 0;
  Graph* graph_ = nullptr;
  std::vector<Use> uses_;
  Value* replacement_ = nullptr;
};

class Node {
 public:
  std::string name;
  Attributes attributes;
  std::shared_ptr<const Origin> origin;
  /// As the file spells them. `op_type` is empty unless the operator is `Op::Other`.
  std::string domain, op_type, overload;
  /// Serialized NodeProto fields that mean nothing to us.
  std::string extras;
  /// The id of the source model's node from which rewrites derived this one. Unlike `id`, it stays
  /// the same when a replay leaves out a rewrite.
  size_t lineage = 0;

  /// Unique in the model, and rising in the order of creation.
  size_t id() const { return id_; }
  Op op() const { return op_; }
  bool is(Op op) const { return op_ == op; }
  std::string_view type_name() const { return is(Op::Other) ? op_type : ir::name(op_); }
  Graph& graph() const { return *graph_; }
  /// The version of the default domain that applies here.
  int opset() const;
  bool removed() const { return removed_; }

  /// An optional input or output that is left out is null.
  const Values& inputs() const { return inputs_; }
  const Values& outputs() const { return outputs_; }
  /// Null past the end, too.
  Value* input(size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  Value* output(size_t index = 0) const {
    return index < outputs_.size() ? outputs_[index] : nullptr;
  }

  /// Grows the list if needed.
  void set_input(size_t index, Value* value);
  void set_inputs(const Values& values);
  Value* add_output();
  /// Leaves out an optional output that has no uses.
  void omit_output(size_t index);

  /// The graphs in its attributes. Set their `owner` when you attach one.
  std::vector<Graph*> subgraphs() const;

  /// Null at the ends; `Return` is not in the list. A removed node keeps its last neighbours.
  Node* next() const;
  Node* previous() const;
  /// Both must be in one graph. Takes constant time.
  bool precedes(const Node& other) const { return position_ < other.position_; }
  /// Whether this node may read `value`: it is defined earlier, here or in an enclosing graph.
  bool sees(const Value& value) const;

 private:
  friend class Graph;
  friend class Model;
  friend class Value;

  size_t id_ = 0;
  Op op_ = Op::Other;
  bool removed_ = false;
  Graph* graph_ = nullptr;
  Values inputs_;
  /// For each input, where this use stands in the value's list.
  std::vector<size_t> use_slots_;
  Values outputs_;
  Node* next_ = nullptr;
  Node* previous_ = nullptr;
  uint64_t position_ = 0;
};

/// "Conv 'name' in layer1.0 (model.py:12: ...)", for messages.
std::string describe(const Node& node);

/// What a graph's output is called, whichever value it carries.
struct OutputPort {
  std::string name;
  Declaration declaration;
};

class Graph {
 public:
  std::string name;
  /// The node that holds this graph in an attribute; null for the main graph and function bodies.
  Node* owner = nullptr;
  /// The version of the default domain. A function body may differ from the model.
  int opset = 0;
  /// Initializers that are written here, in this order, even if unused. The reader fills it; other
  /// constants need not be listed.
  Values initializers;
  /// Serialized GraphProto fields that mean nothing to us.
  std::string extras;

  Model& model() const { return *model_; }
  Graph* parent() const { return owner != nullptr ? &owner->graph() : nullptr; }

  const Values& inputs() const { return inputs_; }
  Value* add_input(std::string name, Type type);
  /// It must have no uses.
  void remove_input(size_t index);
  /// A value of this graph that has no producer and is no input: a sparse initializer.
  Value* add_loose_value(std::string name, Type type);

  const Values& outputs() const { return return_->inputs(); }
  const std::vector<OutputPort>& ports() const { return ports_; }
  OutputPort& port(size_t index) { return ports_.at(index); }
  void add_output(Value* value, OutputPort port);
  void remove_output(size_t index);
  /// The `Op::Return` node. It comes after all others.
  Node& end() const { return *return_; }

  Node* first() const { return return_->next(); }
  Node* last() const { return return_->previous(); }
  /// A snapshot, so the graph may change while you walk it.
  std::vector<Node*> nodes() const;
  size_t size() const { return size_; }

  /// Adds a node in front of `before`, which is in this graph. It checks and infers nothing:
  /// outside of readers, use `emit::Builder`.
  Node* insert(Node& before, Op op, const Values& inputs, Attributes attributes, size_t outputs);
  /// Moves a node, from this graph or another, in front of `before`.
  void move(Node& node, Node& before);
  /// Removes a node, and the nodes of its subgraphs. Its outputs must have no uses.
  void remove(Node& node);

 private:
  friend class Model;

  void link(Node& node, Node& before);
  void unlink(Node& node);

  Model* model_ = nullptr;
  Values inputs_;
  std::vector<OutputPort> ports_;
  /// Also the sentinel of the circular list of nodes.
  Node* return_ = nullptr;
  size_t size_ = 0;
};

/// The nodes of a graph and of its subgraphs; a subgraph's come just before their owner.
std::vector<Node*> all_nodes(const Graph& graph);
/// The values of enclosing graphs that a node's subgraphs read, constants included, each once.
Values captured_values(const Node& node);
/// Removes every node on which no output depends.
void remove_dead_nodes(Graph& graph);

}  // namespace onnxsmith::ir
