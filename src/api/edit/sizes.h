// What the files that change sizes share.
#pragma once

#include <vector>

#include "ir/model.h"

namespace onnxsmith::api::editing {

/// Whether it works element by element on several operands, which broadcast.
bool broadcasts_operands(ir::Op op);

/// Replaces the main graph's nodes from this id on by their results, where inference has found
/// those to be fixed sizes, and removes what is then dead.
void fold_known_sizes(ir::Model& model, size_t first_node);

/// Visits the nodes in order. Each gets its inputs back only when its turn comes, as the builder
/// would otherwise reuse a later node whose shapes are out of date.
template <typename Visit>
void visit_one_by_one(const ir::Graph& graph, const Visit& visit) {
  const std::vector<ir::Node*> nodes = graph.nodes();
  std::vector<ir::Values> inputs;
  for (ir::Node* node : nodes) {
    inputs.push_back(node->inputs());
    node->set_inputs({});
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (ir::Value*& input : inputs[i]) input = input != nullptr ? input->current() : nullptr;
    nodes[i]->set_inputs(inputs[i]);
    visit(*nodes[i]);
  }
}

}  // namespace onnxsmith::api::editing
