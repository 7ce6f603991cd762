#include "api/export_interface.h"

#include <algorithm>
#include <set>

#include "base/error.h"

namespace onnxsmith::api {
namespace {

void check_count(std::string_view what, size_t names, size_t ports) {
  if (names > ports)
    fail("{}_names has {} names, but the model has {} {}s", what, names, ports, what);
}

std::vector<std::string> port_names(const ir::Graph& graph) {
  std::vector<std::string> names;
  for (const ir::Value* input : graph.inputs()) names.push_back(input->name);
  for (const ir::OutputPort& port : graph.ports()) names.push_back(port.name);
  return names;
}

}  // namespace

void name_ports(ir::Graph& graph, const ExportOptions& options) {
  check_count("input", options.input_names.size(), graph.inputs().size());
  check_count("output", options.output_names.size(), graph.outputs().size());
  for (size_t i = 0; i < options.input_names.size(); ++i) {
    graph.inputs()[i]->name = options.input_names[i];
  }
  for (size_t i = 0; i < options.output_names.size(); ++i) {
    graph.port(i).name = options.output_names[i];
  }

  const std::vector<std::string> names = port_names(graph);
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (name.empty()) fail("an input or output cannot have an empty name");
    if (!seen.insert(name).second) {
      fail("two inputs or outputs are named {}: give each its own name", quote(name));
    }
  }
  for (const auto& [output, axes] : options.output_axes) {
    if (!seen.contains(output)) {
      fail("dynamic_axes names {}, which is no input or output.{} The model has: {}", quote(output),
           suggest(output, names), printable(join(names, ", ")));
    }
  }
}

void name_output_axes(ir::Graph& graph, const ExportOptions& options) {
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const auto axes = options.output_axes.find(graph.port(i).name);
    ir::Value& output = *graph.outputs()[i];
    if (axes == options.output_axes.end() || !output.has_shape()) continue;
    for (const auto& [axis, name] : axes->second) {
      const sym::Expr& size = output.dim(axis);
      if (size.is_constant() || (size.as_symbol() != nullptr && !size.as_symbol()->name.empty())) {
        continue;
      }
      output.type.shape->at(axis < 0 ? axis + output.rank() : axis) = sym::Expr::symbol({name});
    }
  }
}

void expose_weights(ir::Model& model) {
  std::vector<std::string> names = port_names(model.graph());
  std::set<std::string> taken(names.begin(), names.end());
  for (size_t id = 0, count = model.value_count(); id < count; ++id) {
    ir::Value& weight = model.value(id);
    if (weight.constant() == nullptr || weight.unused() || !is_float(weight.dtype())) continue;
    if (weight.name.empty() && weight.rank() == 0) continue;
    std::string name = weight.name.empty() ? "weight" : weight.name;
    while (!taken.insert(name).second) name += formatted("_{}", id);
    ir::Value* input = model.graph().add_input(name, weight.type);
    input->default_value = *weight.constant();
    weight.replace_with(input);
  }
}

}  // namespace onnxsmith::api
