#include "opt/structure/inliner.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "ops/forms.h"
#include "ops/infer.h"
#include "ops/infer/inference.h"

namespace onnxsmith::opt::structure {
namespace {

/// The sizes that are not fixed may differ from copy to copy.
ir::Type with_own_sizes(ir::Type type) {
  if (type.element) type.element = std::make_shared<const ir::Type>(with_own_sizes(*type.element));
  if (!type.shape) return type;
  for (Expr& size : *type.shape) {
    if (!size.is_constant()) size = Expr::unknown();
  }
  return type;
}

}  // namespace

std::string_view obstacle_to_copying(const ir::Graph& graph) {
  const auto is_plain = [](const Value* value) { return value->constant() != nullptr; };
  if (!std::ranges::all_of(graph.initializers, is_plain))
    return "its body has a sparse or overridable initializer";
  for (const Node* node = graph.first(); node != nullptr; node = node->next()) {
    for (const ir::Graph* subgraph : node->subgraphs()) {
      if (const auto obstacle = obstacle_to_copying(*subgraph); !obstacle.empty()) return obstacle;
    }
  }
  return {};
}

Node& insert_like(const Node& node, Node& before, const Values& inputs, ir::Attributes attributes,
                  size_t outputs) {
  Node& twin = *before.graph().insert(before, node.op(), inputs, std::move(attributes), outputs);
  twin.name = node.name;
  twin.origin = node.origin;
  twin.domain = node.domain;
  twin.op_type = node.op_type;
  twin.overload = node.overload;
  twin.extras = node.extras;
  twin.lineage = node.lineage;
  return twin;
}

Values Inliner::inline_body(const ir::Graph& body, const Values& arguments) {
  for (size_t i = 0; i < body.inputs().size(); ++i) {
    copies_[body.inputs()[i]] = i < arguments.size() ? arguments[i] : nullptr;
  }
  for (const Node* node = body.first(); node != nullptr; node = node->next()) {
    Node& copy = copy_node(*node, b_.anchor());
    try {
      ops::infer(copy);
    } catch (const Error&) {
      continue;  // It could not run where it stood either.
    }
  }
  Values outputs;
  for (Value* output : body.outputs()) outputs.push_back(copy_of(output));
  return outputs;
}

ir::Graph* Inliner::copy_graph(const ir::Graph& graph, const std::vector<size_t>& outputs) {
  ir::Graph& copy = *b_.model().new_graph(b_.opset());
  copy.name = graph.name;
  copy.extras = graph.extras;
  for (const Value* input : graph.inputs()) {
    // Inference finds the types again, but needs the declared rank of a Loop's counter and
    // condition.
    const bool counts = graph.owner->is(Op::Loop) && copy.inputs().size() < 2;
    Value* twin = copy.add_input(input->name, counts ? with_own_sizes(input->type) : ir::Type());
    twin->declaration = input->declaration;
    copies_[input] = twin;
  }
  for (const Node* node = graph.first(); node != nullptr; node = node->next())
    copy_node(*node, copy.end());
  for (const size_t index : outputs)
    copy.add_output(copy_of(graph.outputs().at(index)), graph.ports()[index]);
  ir::remove_dead_nodes(copy);
  return &copy;
}

ir::Graph* Inliner::copy_graph(const ir::Graph& graph) {
  std::vector<size_t> all(graph.outputs().size());
  std::iota(all.begin(), all.end(), 0);
  return copy_graph(graph, all);
}

Node& Inliner::copy_node(const Node& node, Node& before) {
  Values inputs;
  for (Value* input : node.inputs()) inputs.push_back(copy_of(input));
  while (!inputs.empty() && inputs.back() == nullptr && !node.is(Op::Loop)) inputs.pop_back();
  ir::Attributes attributes;
  for (const ir::Attribute& attribute : node.attributes) {
    if (auto copy = copy_attribute(attribute)) attributes.add(std::move(*copy));
  }
  Node& twin = insert_like(node, before, inputs, std::move(attributes), node.outputs().size());
  const std::string& call = b_.anchor().name;
  if (function_ != nullptr && !call.empty()) {
    twin.name = call + "/" + (node.name.empty() ? std::string(node.type_name()) : node.name);
  }
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    const Value* output = node.output(i);
    if (output == nullptr) {
      twin.omit_output(i);
      continue;
    }
    Value* copy = copies_[output] = twin.output(i);
    // A function's names are its own, and may mean other values here.
    if (function_ == nullptr) copy->name = output->name;
    if (node.is(Op::Other) && ir::find_function(node) == nullptr)
      copy->type = with_own_sizes(output->type);
  }
  return twin;
}

std::optional<ir::Attribute> Inliner::copy_attribute(const ir::Attribute& attribute) {
  if (const auto name =
          function_ != nullptr ? ops::referenced_attribute(attribute) : std::nullopt) {
    const ir::Attribute* given = b_.anchor().attributes.find(*name);
    if (given == nullptr) given = function_->defaults.find(*name);
    if (given == nullptr) return std::nullopt;
    return ir::Attribute{.name = attribute.name, .value = given->value};
  }
  ir::Attribute copy = attribute;
  if (auto* one = std::get_if<ir::Graph*>(&copy.value)) *one = copy_graph(**one);
  if (auto* many = std::get_if<std::vector<ir::Graph*>>(&copy.value)) {
    for (ir::Graph*& graph : *many) graph = copy_graph(*graph);
  }
  return copy;
}

Value* Inliner::copy_of(Value* value) const {
  const auto found = copies_.find(value);
  return found != copies_.end() ? found->second : value;
}

bool inline_definition(Node& node) {
  const auto definition = node.removed() || node.is(Op::Other) || node.is(Op::Return)
                              ? nullptr
                              : ops::standard_definition(node);
  if (!definition) return false;
  const ir::Function& function = definition->functions.at(0);
  Builder b(node);
  const Values results = Inliner(b, function).inline_body(*function.body, node.inputs());
  for (Value* output : node.outputs()) {
    if (output != nullptr) output->replace_with(results.at(output->index()));
  }
  node.graph().remove(node);
  return true;
}

}  // namespace onnxsmith::opt::structure
