// The edits of a model's inputs, outputs and names.
#include <algorithm>
#include <utility>

#include "api/surgery/editor.h"
#include "api/surgery/order.h"
#include "base/error.h"

namespace onnxsmith::api::surgery {

ir::Value& Editor::add_input(const std::string& name, DType dtype, const Sizes& sizes) {
  if (dtype == DType::Unknown) fail("an input needs a data type");
  ir::Type type = declared_type(dtype, sizes, true);
  names_.reserve(*model_, name);
  return *model_->graph().add_input(name, std::move(type));
}

void Editor::add_output(ir::Value& value, const std::optional<std::string>& name) {
  ir::Graph& graph = model_->graph();
  check_scope(value, graph.end());
  const std::string port = name.value_or(value.name);
  if (std::ranges::count(graph.ports(), port, &ir::OutputPort::name) > 0)
    fail("the model already has an output {}", quote(port));
  if (name) names_.reserve(*model_, port, &value);
  graph.add_output(&value, {.name = port});
  names_.follow_outputs(*model_);
}

void Editor::set_outputs(const ir::Values& values) {
  ir::Graph& graph = model_->graph();
  ir::Values unclaimed = graph.outputs();
  std::vector<ir::OutputPort> ports;
  for (ir::Value* value : values) {
    check_scope(*value, graph.end());
    ir::OutputPort port = {.name = value->name};
    if (const auto old = std::ranges::find(unclaimed, value); old != unclaimed.end()) {
      port = graph.port(old - unclaimed.begin());
      *old = nullptr;
    }
    if (std::ranges::count(ports, port.name, &ir::OutputPort::name) > 0)
      fail("{} would be an output twice", quote(port.name));
    ports.push_back(std::move(port));
  }
  while (!graph.ports().empty()) graph.remove_output(graph.ports().size() - 1);
  for (size_t i = 0; i < ports.size(); ++i) graph.add_output(values[i], std::move(ports[i]));
}

void Editor::rename(ir::Value& value, const std::string& name) {
  names_.reserve(*model_, name, &value);
  for (const ir::Use& use : value.uses()) {
    if (!use.node->is(ir::Op::Return)) continue;
    std::string& port = use.node->graph().port(use.index).name;
    if (port == value.name) port = name;
  }
  value.name = name;
}

}  // namespace onnxsmith::api::surgery
