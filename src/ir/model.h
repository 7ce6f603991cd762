#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace onnxsmith::ir {

struct OpsetImport {
  std::string domain;
  int64_t version = 0;
};

struct Function {
  std::string domain, name, overload;
  Graph* body = nullptr;
  std::vector<OpsetImport> opset_imports;
  /// The attributes that have a default.
  Attributes defaults;
  /// Serialized FunctionProto fields that mean nothing to us.
  std::string extras;
};

/// Where a run of the model can read a symbol: a dimension of `value`, or an element of it.
struct SymbolSource {
  Value* value = nullptr;
  int64_t index = 0;
  bool is_element = false;
};

/// Tensors of up to this many elements may have `Value::contents`.
inline constexpr int64_t kMaxContents = 64;

class Model {
 public:
  /// An empty main graph that imports `opset` of the default domain, unless that is 0.
  explicit Model(int opset);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model();

  int64_t ir_version = 0;
  std::string producer_name, producer_version;
  std::vector<OpsetImport> opset_imports;
  std::vector<Function> functions;
  /// Serialized ModelProto fields that mean nothing to us.
  std::string extras;

  Graph& graph() const { return *graph_; }
  int opset() const { return graph_->opset; }

  /// An empty graph, for an attribute or a function.
  Graph* new_graph(int opset);
  /// A new constant value.
  Value* new_constant(Tensor tensor, std::string name = {});
  /// The same value for all equal tensors that come through here, if they are small.
  Value* shared_constant(const Tensor& tensor);

  /// Ids are below these counts. Removed nodes count too.
  size_t node_count() const;
  size_t value_count() const;
  Node& node(size_t id) const;
  Value& value(size_t id) const;

  /// Notes `value` as the source of each bare symbol in its shape and contents that has none yet.
  void define_symbols(Value& value);
  /// Absent if the symbol was never defined, or its source has been removed.
  std::optional<SymbolSource> source(const sym::Expr& symbol) const;

  /// A copy that shares weights and symbols. Nodes and values keep their ids.
  std::unique_ptr<Model> clone() const;

 private:
  friend class Graph;
  friend class Node;

  Node* new_node(Graph& graph, Op op);
  Value* new_value(Graph* graph);

  struct Storage;
  std::unique_ptr<Storage> storage_;
  Graph* graph_ = nullptr;
};

/// The function that a node calls, if the model defines it.
const Function* find_function(const Node& call);

}  // namespace onnxsmith::ir
