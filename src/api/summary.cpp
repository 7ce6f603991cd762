#include "api/summary.h"

#include <vector>

#include "io/onnx.h"
#include "ops/arguments.h"

namespace onnxsmith::api {
namespace {

class Counter {
 public:
  explicit Counter(const ir::Model& model) : seen_(model.value_count()) {}

  void add(const ir::Graph& graph) {
    add(graph.initializers);
    add(graph.inputs());
    add(graph.outputs());
    for (const ir::Node* node = graph.first(); node != nullptr; node = node->next()) {
      const bool is_foreign = node->is(ir::Op::Other) && !node->domain.empty();
      ++summary.operators[(is_foreign ? node->domain + "." : "") + std::string(node->type_name())];
      ++summary.nodes;
      add(node->inputs());
      for (const ir::Graph* subgraph : node->subgraphs()) add(*subgraph);
    }
  }

  Summary summary;

 private:
  void add(const ir::Values& values) {
    for (const ir::Value* value : values) {
      if (value == nullptr || seen_[value->id()]) continue;
      seen_[value->id()] = true;
      const auto tensor = value->default_value ? value->default_value : ops::constant_tensor(value);
      if (tensor) summary.parameters += tensor->size();
    }
  }

  std::vector<bool> seen_;
};

}  // namespace

Summary summarize(const ir::Model& model, uint64_t bytes) {
  Counter counter(model);
  counter.add(model.graph());
  for (const ir::Function& function : model.functions) counter.add(*function.body);
  Summary summary = std::move(counter.summary);
  summary.bytes = bytes;
  // The writer adds Identity to name outputs, and Constant in files too old for free initializers.
  const int64_t added = io::count_written_nodes(model) - summary.nodes;
  if (added > 0) summary.operators[model.ir_version < 4 ? "Constant" : "Identity"] += added;
  summary.nodes += added;
  return summary;
}

}  // namespace onnxsmith::api
