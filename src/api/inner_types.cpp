#include "api/inner_types.h"

namespace onnxsmith::api {

bool declares_inner_types(const ir::Graph& graph) {
  for (const ir::Node* node : ir::all_nodes(graph)) {
    for (const ir::Value* output : node->outputs()) {
      if (output != nullptr && !output->is_graph_output() && !output->declaration.type.empty())
        return true;
    }
  }
  return false;
}

void forget_inner_types(ir::Graph& graph) {
  for (const ir::Node* node : ir::all_nodes(graph)) {
    for (ir::Value* output : node->outputs()) {
      if (output == nullptr || output->is_graph_output()) continue;
      output->type = {};
      // Nothing else tells a runtime what an operator gives that it cannot infer.
      if (!node->is(ir::Op::Other)) output->declaration = {};
    }
  }
}

}  // namespace onnxsmith::api
