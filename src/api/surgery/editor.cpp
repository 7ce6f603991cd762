// The edits of nodes and edges.
#include "api/surgery/editor.h"

#include <algorithm>
#include <utility>

#include "api/inputs.h"
#include "api/surgery/order.h"
#include "api/surgery/parts.h"
#include "base/error.h"
#include "ops/forms.h"
#include "ops/infer.h"
#include "ops/schema.h"

namespace onnxsmith::api::surgery {
namespace {

using ir::Op;

/// Unlike `replace_with`, this does not record the two as equal.
void redirect(ir::Value& from, ir::Value& to) {
  while (!from.unused()) from.uses().back().node->set_input(from.uses().back().index, &to);
}

/// A constant is immutable, so another takes its place.
ir::Value& with_tensor(ir::Model& model, ir::Value& constant, Tensor tensor) {
  ir::Value& twin = *model.new_constant(std::move(tensor), constant.name);
  twin.declaration.extras = constant.declaration.extras;
  if (twin.type.shape == constant.type.shape && twin.dtype() == constant.dtype())
    twin.declaration.type = constant.declaration.type;
  twin.initializer_extras = constant.initializer_extras;
  redirect(constant, twin);
  return twin;
}

std::vector<ir::Graph*> all_graphs(const ir::Model& model) {
  std::vector<ir::Graph*> graphs = {&model.graph()};
  for (const ir::Function& function : model.functions) graphs.push_back(function.body);
  for (size_t i = 0; i < graphs.size(); ++i) {
    for (const ir::Node* node : graphs[i]->nodes()) {
      for (ir::Graph* subgraph : node->subgraphs()) graphs.push_back(subgraph);
    }
  }
  return graphs;
}

/// Reading a mapped file that another program has cut short would end the process.
void detach_weights(ir::Model& model) {
  for (ir::Graph* graph : all_graphs(model)) {
    for (ir::Value*& value : graph->initializers) {
      if (value->default_value) value->default_value = detached(*value->default_value);
      if (value->constant() != nullptr)
        value = &with_tensor(model, *value, detached(*value->constant()));
    }
  }
  const auto detach = [](ir::Attributes& attributes) {
    for (ir::Attribute& attribute : attributes) {
      if (auto* one = std::get_if<Tensor>(&attribute.value)) *one = detached(*one);
      if (auto* many = std::get_if<std::vector<Tensor>>(&attribute.value))
        std::ranges::transform(*many, many->begin(), detached);
    }
  };
  for (size_t id = 0; id < model.node_count(); ++id) detach(model.node(id).attributes);
  for (ir::Function& function : model.functions) detach(function.defaults);
}

std::unique_ptr<ir::Model> open_model(const Source& source, const OpenOptions& options) {
  std::unique_ptr<ir::Model> model = load(source).model;
  if (source.bytes || !options.map_weights) detach_weights(*model);
  if (options.freeze_initializers) freeze_all(model->graph());
  ops::infer(*model);
  return model;
}

std::unique_ptr<ir::Model> empty_model(int opset) {
  if (opset < 1 || opset > ops::newest_opset())
    fail("the opset must be from 1 to {}, not {}", ops::newest_opset(), opset);
  auto model = std::make_unique<ir::Model>(opset);
  model->ir_version = ops::lowest_ir_version(opset);
  model->producer_name = "onnxsmith";
  return model;
}

void check_counts(const ir::Node& node) {
  const std::string finding = ops::find_arity_fault(node);
  if (!finding.empty()) fail("{} would not be valid: {}", describe(node), finding);
}

std::string describe_reader(const ir::Use& use) {
  if (!use.node->is(Op::Return)) return describe(*use.node);
  return "the output " + quote(use.node->graph().ports()[use.index].name);
}

}  // namespace

Editor::Editor(std::unique_ptr<ir::Model> model)
    : model_(std::move(model)), original_(model_->clone()), names_(*model_) {}
Editor::Editor(int opset) : Editor(empty_model(opset)) {}
Editor::Editor(const Source& source, const OpenOptions& options)
    : Editor(open_model(source, options)) {}

ir::Node& Editor::add_node(ir::Graph& graph, const NodeRequest& request) {
  refresh();
  for (const Operand& operand : request.operands) {
    const auto* value = std::get_if<ir::Value*>(&operand);
    if (value != nullptr && *value != nullptr && !make_visible(**value, graph.end()))
      fail("{} needs the result of this subgraph, which cannot read it", quote((*value)->name));
  }
  ir::Node& node = write_node(graph.end(), request);
  names_.complete(*model_);
  return node;
}

ir::Value& Editor::add_constant(const Tensor& tensor, const std::optional<std::string>& name) {
  if (name) names_.reserve(*model_, *name);
  ir::Value& constant = *model_->new_constant(detached(tensor), name.value_or(""));
  names_.complete(*model_);
  return constant;
}

void Editor::set_inputs(ir::Node& node, std::span<const Operand> operands) {
  if (std::ranges::any_of(operands, [](const Operand& x) { return x.index() != 0; })) refresh();
  const ir::Values inputs = resolve(node.graph(), node.op(), operands);
  if (!node.subgraphs().empty() && inputs.size() != node.inputs().size())
    fail("{} must keep as many inputs as its subgraph takes", describe(node));
  for (const ir::Value* input : inputs) {
    if (input != nullptr && !make_visible(*input, node))
      fail("{} cannot read {}, which needs its result: that is a cycle", describe(node),
           quote(input->name));
  }
  const ir::Values before = node.inputs();
  node.set_inputs(inputs);
  try {
    check_counts(node);
  } catch (const Error&) {
    node.set_inputs(before);
    throw;
  }
  names_.complete(*model_);
  note_change(node);
}

void Editor::set_attribute(ir::Node& node, const std::string& name,
                           const std::optional<ir::AttributeValue>& value) {
  if (name.empty()) fail("a name cannot be empty");
  if (node.attributes.get<ir::Graph*>(name) != nullptr ||
      node.attributes.get<std::vector<ir::Graph*>>(name) != nullptr) {
    unsupported("a subgraph cannot be replaced or removed: edit its nodes");
  }
  if (value) {
    node.attributes.set(name, ops::conform_attribute(node.op(), node.opset(), name, *value));
  } else {
    node.attributes.erase(name);
  }
  note_change(node);
}

ir::Node& Editor::set_operator(ir::Node& node, const Operator& op) {
  if (op.is_that_of(node)) return node;
  check_operator(op, node.opset());
  if (!node.subgraphs().empty()) unsupported("{} has a subgraph, and so stays", describe(node));
  refresh();
  ir::Attributes attributes = node.attributes;
  for (ir::Attribute& attribute : attributes) {
    if (!ops::has_attribute(op.op, node.opset(), attribute.name)) continue;
    attribute.value = ops::conform_attribute(op.op, node.opset(), attribute.name, attribute.value);
  }
  ir::Graph& graph = node.graph();
  ir::Node& twin = *graph.insert(node, op.op, node.inputs(), attributes, node.outputs().size());
  twin.name = node.name;
  twin.extras = node.extras;
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (node.output(i) == nullptr) twin.omit_output(i);
  }
  try {
    check_counts(twin);
  } catch (const Error&) {
    graph.remove(twin);
    throw;
  }
  import_domain(*model_, op, std::nullopt);
  if (twin.is(Op::Other)) {
    twin.domain = op.domain;
    twin.op_type = op.name;
  }
  for (ir::Value* output : node.outputs()) {
    if (output == nullptr) continue;
    ir::Value& heir = *twin.output(output->index());
    heir.name = output->name;
    heir.type = output->type;
    redirect(*output, heir);
  }
  graph.remove(node);
  stale_ = true;
  return twin;
}

ir::Value& Editor::set_tensor(ir::Value& value, const Tensor& tensor) {
  if (ir::Node* constant = value.producer(Op::Constant)) {
    constant->attributes = {{"value", detached(tensor)}};
    stale_ = true;
    return value;
  }
  if (value.default_value) {
    value.default_value = detached(tensor);
    value.type = ir::Type::tensor(tensor.dtype(), ir::to_shape(tensor.dims()));
    value.declaration.type.clear();
    stale_ = true;
    return value;
  }
  if (value.constant() == nullptr)
    fail("{} is no constant. To make it one, replace it with a new constant", quote(value.name));
  ir::Value& twin = with_tensor(*model_, value, detached(tensor));
  std::erase(model_->graph().initializers, &value);
  for (const ir::Use& use : twin.uses()) {
    for (ir::Graph* graph = &use.node->graph(); graph != nullptr; graph = graph->parent())
      std::erase(graph->initializers, &value);
    note_change(*use.node);
  }
  return twin;
}

void Editor::replace(ir::Value& from, ir::Value& to) {
  if (&from == &to || from.unused()) return;
  std::vector<ir::Use> uses = from.uses();
  for (const ir::Use& use : uses) check_scope(to, *use.node);
  std::erase_if(uses, [&](const ir::Use& use) { return !make_visible(to, *use.node); });
  if (uses.empty())
    fail("every reader of {} helps to compute {}: that is a cycle", quote(from.name),
         quote(to.name));
  const bool was_output = from.is_graph_output();
  for (const ir::Use& use : uses) use.node->set_input(use.index, &to);
  for (const ir::Use& use : uses) note_change(*use.node);
  if (was_output) names_.follow_outputs(*model_);
}

void Editor::remove(ir::Node& node) {
  for (const ir::Value* output : node.outputs()) {
    if (output == nullptr || output->unused()) continue;
    fail("{} cannot be removed, as {} reads its result. Replace that first, or bypass the node",
         describe(node), describe_reader(output->uses().front()));
  }
  node.graph().remove(node);
}

void Editor::clean_up(bool remove_unused_inputs) {
  ir::Graph& main = model_->graph();
  ir::remove_dead_nodes(main);
  for (size_t i = main.inputs().size(); remove_unused_inputs && i-- > 0;) {
    if (!main.inputs()[i]->unused()) continue;
    std::erase(main.initializers, main.inputs()[i]);
    main.remove_input(i);
    stale_ = true;  // Its symbols need another source.
  }
  for (ir::Graph* graph : all_graphs(*model_)) {
    std::erase_if(graph->initializers,
                  [](const ir::Value* value) { return value->unused() && !value->default_value; });
  }
}

std::unique_ptr<ir::Model> Editor::inferred_copy() {
  refresh();
  return model_->clone();
}

void Editor::adopt(std::unique_ptr<ir::Model> rewritten) {
  model_ = std::move(rewritten);
  stale_ = true;
  names_.complete(*model_);
  names_.follow_outputs(*model_);
}

}  // namespace onnxsmith::api::surgery
