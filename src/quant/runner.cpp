#include "quant/runner.h"

#include "base/text.h"
#include "verify/inner_types.h"
#include "verify/noise.h"
#include "verify/runnable.h"

namespace onnxsmith::quant {

run::Session deploy(const ir::Model& model, const run::SessionOptions& options) {
  const auto copy = verify::runnable_copy(model, options.provider);
  verify::forget_inner_types(copy->graph());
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

}  // namespace onnxsmith::quant
