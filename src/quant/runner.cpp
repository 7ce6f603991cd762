#include "quant/runner.h"

#include "base/text.h"
#include "verify/noise.h"
#include "verify/runnable.h"

namespace onnxsmith::quant {

run::Session deploy(const ir::Model& model, const run::SessionOptions& options) {
  const auto copy = verify::runnable_copy(model, options.provider);
  forget_inner_types(*copy);
  verify::seed_random_nodes(*copy, 0, false);
  return {*copy, options};
}

void expose(ir::Model& model, std::span<ir::Value* const> values) {
  ir::Graph& graph = model.graph();
  while (!graph.ports().empty()) graph.remove_output(graph.ports().size() - 1);
  for (ir::Value* value : values) {
    value->type = ir::Type::tensor(DType::Float32,
                                   value->producer() != nullptr ? std::nullopt : value->type.shape);
    graph.add_output(value, {.name = formatted("onnxsmith.observed.{}", graph.ports().size())});
  }
  ir::remove_dead_nodes(graph);
}

void forget_inner_types(ir::Model& model) {
  for (const ir::Node* node : ir::all_nodes(model.graph())) {
    // Nothing else tells a runtime what an unknown operator gives.
    if (node->is(ir::Op::Other)) continue;
    for (ir::Value* output : node->outputs()) {
      if (output == nullptr || output->is_graph_output()) continue;
      output->type = {};
      output->declaration = {};
    }
  }
}

}  // namespace onnxsmith::quant
