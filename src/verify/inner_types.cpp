#include "verify/inner_types.h"

#include <algorithm>

namespace onnxsmith::verify {
namespace {

ir::Values inner_values(const ir::Graph& graph) {
  ir::Values values;
  for (const ir::Node* node : ir::all_nodes(graph)) {
    for (ir::Value* output : node->outputs()) {
      if (output != nullptr && !output->is_graph_output()) values.push_back(output);
    }
  }
  return values;
}

bool is_declared(const ir::Value* value) { return !value->declaration.type.empty(); }

}  // namespace

bool declares_inner_types(const ir::Graph& graph) {
  return std::ranges::any_of(inner_values(graph), is_declared);
}

void forget_inner_types(ir::Graph& graph) {
  for (ir::Value* value : inner_values(graph)) {
    value->type = {};
    // Nothing else tells a runtime what an operator gives that it cannot infer.
    if (!value->producer()->is(ir::Op::Other)) value->declaration = {};
  }
}

void forget_undeclared_types(ir::Graph& graph) {
  for (ir::Value* value : inner_values(graph)) {
    if (!is_declared(value)) value->type = {};
  }
}

}  // namespace onnxsmith::verify
