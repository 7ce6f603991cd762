#include "ops/forms.h"

#include <onnx/defs/attr_proto_util.h>
#include <onnx/defs/schema.h>

#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "io/onnx.h"
#include "io/type_proto.h"
#include "ops/defaults.h"
#include "ops/libonnx.h"
#include "ops/schema.h"

namespace onnxsmith::ops {
namespace {

using Parameters = std::vector<onnx::OpSchema::FormalParameter>;

/// `role` is "input" or "output". Only outputs may be left out of a variadic list.
std::string check_count(const ir::Values& values, const Parameters& formal, std::string_view role) {
  const bool variadic = !formal.empty() && formal.back().GetOption() == onnx::OpSchema::Variadic;
  if (!variadic && values.size() > formal.size()) {
    return formatted("it has {} {}s, but may have {}", values.size(), role, formal.size());
  }
  const size_t needed = variadic ? formal.size() - 1 + formal.back().GetMinArity() : formal.size();
  for (size_t i = 0; i < std::max(needed, values.size()); ++i) {
    const auto& parameter = formal[std::min(i, formal.size() - 1)];
    const bool may_be_null = parameter.GetOption() == onnx::OpSchema::Variadic && role == "output";
    const bool given = i < values.size() && (values[i] != nullptr || may_be_null);
    if (!given && parameter.GetOption() != onnx::OpSchema::Optional) {
      return formatted("it lacks the {} {}", role, parameter.GetName());
    }
  }
  return {};
}

std::string check_counts(const ir::Node& node, const onnx::OpSchema& schema) {
  const std::string finding = check_count(node.inputs(), schema.inputs(), "input");
  return finding.empty() ? check_count(node.outputs(), schema.outputs(), "output") : finding;
}

/// As schemas spell it: "seq(tensor(float))". Empty if it is not known.
std::string spelling(const ir::Type& type) {
  if (type.dtype != DType::Unknown) return formatted("tensor({})", onnx_name(type.dtype));
  const std::string element = type.element ? spelling(*type.element) : "";
  if (element.empty()) return {};
  return formatted("{}({})", type.kind == ir::Type::Kind::Sequence ? "seq" : "optional", element);
}

std::string check_types(const ir::Values& values, const Parameters& formal,
                        std::unordered_map<std::string, std::string>& variables) {
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string type = values[i] != nullptr ? spelling(values[i]->type) : "";
    if (type.empty()) continue;
    const auto& parameter = formal[std::min(i, formal.size() - 1)];
    if (std::ranges::none_of(parameter.GetTypes(),
                             [&](onnx::DataType allowed) { return *allowed == type; })) {
      return formatted("its {} cannot be a {}", parameter.GetName(), type);
    }
    if (!parameter.GetIsHomogeneous()) continue;
    const std::string& bound = variables.emplace(parameter.GetTypeStr(), type).first->second;
    if (bound != type)
      return formatted("its {} must be a {}, not a {}", parameter.GetName(), bound, type);
  }
  return {};
}

/// The operators with any number of inputs learned to broadcast one opset after the others.
bool broadcasts_too_early(const ir::Node& node) {
  using enum ir::Op;
  const bool is_variadic = node.is(Max) || node.is(Mean) || node.is(Min) || node.is(Sum);
  return is_variadic && node.opset() < 8 &&
         std::ranges::any_of(
             node.inputs(),
             [&](const ir::Value* input) {
               return input != node.input(0) &&
                      (!input->has_shape() || input->type.shape != node.input(0)->type.shape);
             });
}

/// With the attributes on which a definition may depend.
onnx::NodeProto outline(const ir::Node& node) {
  onnx::NodeProto proto;
  proto.set_op_type(std::string(node.type_name()));
  for (const ir::Value* input : node.inputs()) proto.add_input(input != nullptr ? "given" : "");
  for (const ir::Value* output : node.outputs()) proto.add_output(output != nullptr ? "given" : "");
  for (const auto& [name, value, extras] : node.attributes) {
    const auto add = [&](const auto* typed) {
      if (typed != nullptr) *proto.add_attribute() = onnx::MakeAttribute(name, *typed);
    };
    add(std::get_if<int64_t>(&value));
    add(std::get_if<float>(&value));
    add(std::get_if<std::string>(&value));
    add(std::get_if<Ints>(&value));
  }
  return proto;
}

std::optional<onnx::FunctionProto> definition(const ir::Node& node, const onnx::OpSchema& schema) {
  if (!schema.HasContextDependentFunction()) {
    const onnx::FunctionProto* fixed = schema.GetFunction(node.opset());
    return fixed != nullptr ? std::optional(*fixed) : std::nullopt;
  }
  std::vector<onnx::TypeProto> types(node.inputs().size());
  for (size_t i = 0; i < types.size(); ++i) {
    if (node.input(i) != nullptr) types[i].ParseFromString(io::encode_type(node.input(i)->type));
  }
  const onnx::NodeProto proto = outline(node);
  onnx::FunctionProto function;
  try {
    const onnx::FunctionBodyBuildContextImpl context(proto, types);
    if (schema.BuildContextDependentFunction(context, function, node.opset())) return function;
  } catch (const std::exception&) {
    return std::nullopt;  // It has none for these attributes or types.
  }
  return std::nullopt;
}

}  // namespace

std::string find_arity_fault(const ir::Node& node) {
  if (node.is(ir::Op::Other)) return {};
  // Runtimes had some operators before ONNX did.
  const onnx::OpSchema* schema = find_schema(node.op(), node.opset());
  if (schema == nullptr) schema = find_schema(node.op(), newest_opset());
  return schema != nullptr ? check_counts(node, *schema) : "";
}

void check_arity(const ir::Model& model) {
  std::vector<const ir::Graph*> roots = {&model.graph()};
  for (const ir::Function& function : model.functions) roots.push_back(function.body);
  for (const ir::Graph* root : roots) {
    for (const ir::Node* node : ir::all_nodes(*root)) {
      const std::string finding = find_arity_fault(*node);
      if (!finding.empty())
        fail("{} is not valid in opset {}: {}", describe(*node), node->opset(), finding);
    }
  }
}

ir::AttributeValue conform_attribute(ir::Op op, int opset, const std::string& name,
                                     ir::AttributeValue value) {
  const onnx::OpSchema* schema = find_schema(op, opset);
  if (schema == nullptr) return value;
  const auto found = schema->attributes().find(name);
  if (found == schema->attributes().end()) {
    std::vector<std::string> names;
    for (const auto& [known, attribute] : schema->attributes()) names.push_back(known);
    std::ranges::sort(names);
    fail("{} has no attribute {} in opset {}.{} It has {}", ir::name(op), quote(name), opset,
         suggest(name, names), names.empty() ? "none" : join(names, ", "));
  }
  const auto demand = [&]<typename T>(std::type_identity<T>, std::string_view kind) {
    if (!std::holds_alternative<T>(value))
      fail("the attribute {} of {} must be {}", name, ir::name(op), kind);
    return value;
  };
  const auto* integer = std::get_if<int64_t>(&value);
  const auto* integers = std::get_if<Ints>(&value);
  switch (found->second.type) {
    case onnx::AttributeProto::INT:
      return demand(std::type_identity<int64_t>(), "an integer");
    case onnx::AttributeProto::FLOAT:
      if (integer != nullptr) return static_cast<float>(*integer);
      return demand(std::type_identity<float>(), "a number");
    case onnx::AttributeProto::STRING:
      return demand(std::type_identity<std::string>(), "a string");
    case onnx::AttributeProto::TENSOR:
      return demand(std::type_identity<Tensor>(), "an array");
    case onnx::AttributeProto::INTS:
      return demand(std::type_identity<Ints>(), "a list of integers");
    case onnx::AttributeProto::FLOATS:
      if (integers != nullptr) return std::vector<float>(integers->begin(), integers->end());
      return demand(std::type_identity<std::vector<float>>(), "a list of numbers");
    case onnx::AttributeProto::STRINGS:
      if (integers != nullptr && integers->empty()) return std::vector<std::string>();
      return demand(std::type_identity<std::vector<std::string>>(), "a list of strings");
    default:
      unsupported(
          "the attribute {} of {} is a graph, a type or a sparse tensor, which cannot be set", name,
          ir::name(op));
  }
}

std::string find_violation(const ir::Node& node) {
  if (node.is(ir::Op::Other)) return {};
  if (!exists(node.op(), node.opset())) return "there is no such operator";
  const onnx::OpSchema& schema = *find_schema(node.op(), node.opset());
  for (const ir::Attribute& attribute : node.attributes) {
    if (!schema.attributes().contains(attribute.name)) {
      return formatted("it has no attribute {}", quote(attribute.name));
    }
  }
  for (const auto& [name, attribute] : schema.attributes()) {
    if (attribute.required && !node.attributes.has(name))
      return formatted("it needs the attribute {}", name);
  }
  if (broadcasts_too_early(node)) return "it does not broadcast";
  std::unordered_map<std::string, std::string> variables;
  std::string finding = check_counts(node, schema);
  if (finding.empty()) finding = check_types(node.inputs(), schema.inputs(), variables);
  if (finding.empty()) finding = check_types(node.outputs(), schema.outputs(), variables);
  return finding;
}

bool is_default(ir::Op op, int opset, const ir::Attribute& attribute) {
  if (const auto* list = std::get_if<Ints>(&attribute.value)) {
    return attribute.name == "dilations" && std::ranges::count(*list, 1) == std::ssize(*list);
  }
  const auto fallback = schema_default(op, opset, attribute.name);
  return fallback && *fallback == attribute.value;
}

std::unique_ptr<ir::Model> standard_definition(const ir::Node& node) {
  const onnx::OpSchema* schema =
      node.subgraphs().empty() ? find_schema(node.op(), node.opset()) : nullptr;
  auto function = schema != nullptr ? definition(node, *schema) : std::nullopt;
  if (!function) return nullptr;
  for (const auto& [name, attribute] : schema->attributes()) {
    if (attribute.default_value.has_name())
      *function->add_attribute_proto() = attribute.default_value;
  }
  // It names all optional outputs, but computes only those that the node has.
  for (int i = 1; i < function->output_size(); ++i) {
    if (node.output(i) == nullptr) function->set_output(i, function->output(0));
  }
  onnx::ModelProto model;
  model.set_ir_version(onnx::IR_VERSION);
  model.add_opset_import()->set_version(node.opset());
  model.mutable_graph();
  *model.add_functions() = std::move(*function);
  return io::parse_model(Buffer::own(model.SerializeAsString()));
}

}  // namespace onnxsmith::ops
