#include <algorithm>

#include "base/text.h"
#include "emit/kernels.h"
#include "ops/forms.h"
#include "opt/targets/flaw.h"
#include "opt/targets/target.h"

namespace onnxsmith::opt {
namespace {

using targets::Table;

bool is_static(const ir::Value* value) {
  return value == nullptr || (value->has_shape() && sym::constants(value->shape()));
}

void check_port(const Table& table, std::string_view role, const std::string& name,
                const ir::Value& value, std::vector<Misfit>& misfits) {
  const auto add = [&](const std::string& fault) {
    misfits.push_back({.reason = formatted("the {} {} {}", role, quote(name), fault)});
  };
  if (!targets::takes(table.types, value.dtype()))
    add(formatted("cannot be of {}", onnxsmith::name(value.dtype())));
  if (value.has_shape() && value.rank() > table.max_rank)
    add(formatted("has rank {}, but may have {}", value.rank(), table.max_rank));
  if (table.static_shapes && role == "input" && !is_static(&value))
    add(formatted("is {}, but needs a static shape (see --shape)", to_string(value.type)));
}

void check_model(const Table& table, const ir::Model& model, std::vector<Misfit>& misfits) {
  const ir::Graph& graph = model.graph();
  if (model.opset() != 0 && !table.opsets.contains(model.opset())) {
    misfits.push_back({.reason = formatted("the opset must be {}, not {}", to_string(table.opsets),
                                           model.opset())});
  }
  for (const ir::Value* input : graph.inputs()) {
    if (!input->default_value) check_port(table, "input", input->name, *input, misfits);
  }
  for (size_t i = 0; i < graph.outputs().size(); ++i)
    check_port(table, "output", graph.ports()[i].name, *graph.outputs()[i], misfits);
  if (!table.static_shapes || !std::ranges::all_of(graph.inputs(), is_static)) return;
  for (const ir::Node* node : graph.nodes()) {
    if (!node->is(ir::Op::Other) && std::ranges::all_of(node->inputs(), is_static) &&
        !std::ranges::all_of(node->outputs(), is_static))
      misfits.push_back({node, "the shape of its result is not static"});
  }
}

std::string check_without_table(const Target& target, const ir::Node& node) {
  const bool in_runtime = target.name == "onnxruntime";
  if (node.is(ir::Op::Other)) {
    const bool is_known = ir::find_function(node) != nullptr || node.domain == "ai.onnx.ml" ||
                          (in_runtime && node.domain.starts_with("com.microsoft"));
    return is_known ? "" : "the operator is not a standard one";
  }
  const ir::Value* data = node.input(targets::data_input(node));
  if (in_runtime && data != nullptr && emit::lacks_kernel(node.op(), node.opset(), data->dtype()))
    return formatted("it has no CPU kernel for {}", name(data->dtype()));
  return ops::find_violation(node);
}

}  // namespace

std::vector<Misfit> find_misfits(const Target& target, const ir::Model& model) {
  std::vector<Misfit> misfits;
  if (target.table) check_model(*target.table, model, misfits);
  std::vector<const ir::Graph*> graphs = {&model.graph()};
  for (size_t i = 0; i < graphs.size(); ++i) {
    for (const ir::Node* node : ir::all_nodes(*graphs[i])) {
      const ir::Function* function = ir::find_function(*node);
      if (function != nullptr && std::ranges::count(graphs, function->body) == 0)
        graphs.push_back(function->body);
      std::string reason = target.table
                               ? find_flaw(*target.table, *node).value_or(targets::Flaw()).reason
                               : check_without_table(target, *node);
      if (!reason.empty()) misfits.push_back({node, std::move(reason)});
    }
  }
  return misfits;
}

}  // namespace onnxsmith::opt
