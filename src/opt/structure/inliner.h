// Copies nodes and whole graphs, for rules that put a body in the place of the node that runs it.
#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>

#include "opt/structure/families.h"

namespace onnxsmith::opt::structure {

/// Why the graph cannot be copied; empty if it can.
std::string_view obstacle_to_copying(const ir::Graph& graph);

class Inliner {
 public:
  /// For subgraphs of the builder's anchor.
  explicit Inliner(Builder& b) : b_(b) {}
  /// For the function that the builder's anchor calls.
  Inliner(Builder& b, const ir::Function& function) : b_(b), function_(&function) {}

  /// Copies the body's nodes in front of the anchor, and gives its outputs. An argument that is
  /// null or missing stays left out.
  Values inline_body(const ir::Graph& body, const Values& arguments);
  /// A new graph for an attribute, with only these outputs of `graph`.
  ir::Graph* copy_graph(const ir::Graph& graph, const std::vector<size_t>& outputs);

 private:
  Node& copy_node(const Node& node, Node& before);
  std::optional<ir::Attribute> copy_attribute(const ir::Attribute& attribute);
  ir::Graph* copy_graph(const ir::Graph& graph);
  Value* copy_of(Value* value) const;

  Builder& b_;
  const ir::Function* function_ = nullptr;
  std::unordered_map<const Value*, Value*> copies_;
};

/// Puts ONNX's own definition in the node's place, and says whether it has one.
bool inline_definition(Node& node);

/// A node like `node`, in front of `before`, that is not inferred yet.
Node& insert_like(const Node& node, Node& before, const Values& inputs, ir::Attributes attributes,
                  size_t outputs);

}  // namespace onnxsmith::opt::structure
