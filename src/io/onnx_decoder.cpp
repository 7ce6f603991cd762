#include "io/onnx_decoder.h"

#include <unordered_map>
#include <utility>

#include "base/progress.h"
#include "io/libonnx.h"
#include "io/node_order.h"
#include "io/onnx_fields.h"
#include "io/tensor_proto.h"
#include "io/type_proto.h"
#include "io/wire.h"

namespace onnxsmith::io {
namespace {

using wire::Field;
using wire::Fields;
using Protos = std::vector<std::string_view>;

constexpr int kDeepestGraph = 100;

struct ValueInfo {
  std::string_view name;
  ir::Declaration declaration;
  /// The declared type again, as a view of the file.
  std::string_view type;
};

/// What graphs and functions have in common, not yet interpreted.
struct Body {
  std::vector<ValueInfo> inputs, outputs, inner;
  Protos nodes, initializers, sparse_initializers;
};

/// The names of one graph.
struct Scope {
  Scope* outer = nullptr;
  int depth = 0;
  ir::Graph* graph = nullptr;
  std::unordered_map<std::string_view, ir::Value*> values;
  /// The node whose inputs and subgraphs are being read.
  const ir::Node* reader = nullptr;
  bool sorted = true;

  void define(std::string_view name, ir::Value* value) {
    if (name.empty())
      fail("the graph {} has an input or initializer without a name", quote(graph->name));
    if (!values.emplace(name, value).second) {
      fail("the value {} is defined twice, but ONNX allows each name once", quote(name));
    }
    value->name = name;
  }

  ir::Value* find(std::string_view name) {
    for (Scope* scope = this; scope != nullptr; scope = scope->outer) {
      const auto found = scope->values.find(name);
      if (found == scope->values.end()) continue;
      const ir::Node* producer = found->second->producer();
      if (producer != nullptr && !producer->precedes(*scope->reader)) scope->sorted = false;
      return found->second;
    }
    return nullptr;
  }
};

ValueInfo decode_value_info(std::string_view proto) {
  ValueInfo info;
  for (const Field& field : Fields(proto)) {
    if (field.number == ValueInfoField::Name) {
      info.name = field.bytes();
    } else if (field.number == ValueInfoField::Type) {
      info.declaration.type = info.type = field.bytes();
    } else {
      info.declaration.extras += field.whole;
    }
  }
  return info;
}

ir::OpsetImport decode_opset_import(std::string_view proto) {
  const auto version = wire::find(proto, OpsetField::Version);
  return {.domain = std::string(wire::find_bytes(proto, OpsetField::Domain)),
          .version = version ? version->integer() : 0};
}

int default_opset(const std::vector<ir::OpsetImport>& imports, int otherwise) {
  int opset = otherwise;
  for (const auto& [domain, version] : imports) {
    if (!is_default_domain(domain)) continue;
    if (version < 1) fail("opset {} does not exist", version);
    if (version > newest_known_opset()) {
      unsupported(
          "the model has opset {}, but this onnxsmith knows only those up to {}. Upgrade "
          "onnxsmith, or export the model with an older opset",
          version, newest_known_opset());
    }
    opset = static_cast<int>(version);
  }
  return opset;
}

bool holds_plain_value(uint32_t number) {
  return number >= AttributeField::Float && number <= AttributeField::Graphs;
}

/// The field that holds an attribute's value; nothing if we only pass it through.
std::optional<uint32_t> value_field(std::string_view attribute) {
  uint32_t declared = 0;
  uint32_t present = 0;
  for (const Field& field : Fields(attribute)) {
    if (field.number == AttributeField::Reference && !field.bytes().empty()) return std::nullopt;
    if (field.number == AttributeField::Type && field.integer() != 0) {
      declared = static_cast<uint32_t>(field.integer()) + 1;
    }
    if (holds_plain_value(field.number)) present = field.number;
  }
  const uint32_t number = declared != 0 ? declared : present;
  return holds_plain_value(number) ? std::optional(number) : std::nullopt;
}

template <typename List>
List numbers_of(const std::vector<Field>& fields) {
  List values;
  for (const Field& field : fields) field.append_to(values);
  return values;
}

void settle_axes(ir::Node& node) {
  // An empty list means all axes, as an absent one does. Readers need to know only one spelling.
  const auto* axes = node.attributes.get<Ints>("axes");
  if (node.is(ir::Op::Resize) && axes != nullptr && axes->empty()) node.attributes.erase("axes");
  // ONNX's own checks see only the low 32 bits, and a kernel may then allocate without end.
  const auto* axis = node.attributes.get<int64_t>("axis");
  if (!node.is(ir::Op::Other) && axis != nullptr && !std::in_range<int32_t>(*axis))
    fail("{} has the axis {}, which no tensor has", describe(node), *axis);
}

class Decoder {
 public:
  Decoder(const Buffer& file, DataFolder& folder) : file_(file), folder_(folder) {}

  std::unique_ptr<ir::Model> model() && {
    Protos graphs;
    Protos functions;
    for (const Field& field : Fields(wire::as_text(file_.bytes))) {
      switch (field.number) {
        case ModelField::IrVersion:
          model_->ir_version = field.integer();
          break;
        case ModelField::ProducerName:
          model_->producer_name = field.bytes();
          break;
        case ModelField::ProducerVersion:
          model_->producer_version = field.bytes();
          break;
        case ModelField::Graph:
          graphs.push_back(field.bytes());
          break;
        case ModelField::OpsetImport:
          model_->opset_imports.push_back(decode_opset_import(field.bytes()));
          break;
        case ModelField::Function:
          functions.push_back(field.bytes());
          break;
        default:
          model_->extras += field.whole;
      }
    }
    if (graphs.size() != 1) {
      throw wire::Malformed(graphs.empty() ? "it has no graph" : "it has several main graphs");
    }
    // Opsets came with IR version 3.
    const bool before_opsets = model_->ir_version == 1 || model_->ir_version == 2;
    if (model_->opset_imports.empty() && !before_opsets) throw wire::Malformed("it names no opset");
    model_->graph().opset = default_opset(model_->opset_imports, before_opsets ? 1 : 0);
    graph(graphs[0], model_->graph(), nullptr);
    for (const std::string_view proto : functions) model_->functions.push_back(function(proto));
    return std::move(model_);
  }

 private:
  void graph(std::string_view proto, ir::Graph& graph, Scope* outer) {
    Body parts;
    for (const Field& field : Fields(proto)) {
      switch (field.number) {
        case GraphField::Node:
          parts.nodes.push_back(field.bytes());
          break;
        case GraphField::Name:
          graph.name = field.bytes();
          break;
        case GraphField::Initializer:
          parts.initializers.push_back(field.bytes());
          break;
        case GraphField::SparseInitializer:
          parts.sparse_initializers.push_back(field.bytes());
          break;
        case GraphField::Input:
          parts.inputs.push_back(decode_value_info(field.bytes()));
          break;
        case GraphField::Output:
          parts.outputs.push_back(decode_value_info(field.bytes()));
          break;
        case GraphField::ValueInfo:
          parts.inner.push_back(decode_value_info(field.bytes()));
          break;
        default:
          graph.extras += field.whole;
      }
    }
    body(parts, graph, outer);
  }

  ir::Function function(std::string_view proto) {
    ir::Function function;
    Body parts;
    for (const Field& field : Fields(proto)) {
      switch (field.number) {
        case FunctionField::Name:
          function.name = field.bytes();
          break;
        case FunctionField::Domain:
          function.domain = field.bytes();
          break;
        case FunctionField::Overload:
          function.overload = field.bytes();
          break;
        case FunctionField::Input:
          parts.inputs.push_back({.name = field.bytes()});
          break;
        case FunctionField::Output:
          parts.outputs.push_back({.name = field.bytes()});
          break;
        case FunctionField::Node:
          parts.nodes.push_back(field.bytes());
          break;
        case FunctionField::ValueInfo:
          parts.inner.push_back(decode_value_info(field.bytes()));
          break;
        case FunctionField::OpsetImport:
          function.opset_imports.push_back(decode_opset_import(field.bytes()));
          break;
        case FunctionField::Default:
          function.defaults.add(attribute(field.bytes(), nullptr));
          break;
        default:
          function.extras += field.whole;
      }
    }
    function.body = model_->new_graph(default_opset(function.opset_imports, model_->opset()));
    function.body->name = function.name;
    body(parts, *function.body, nullptr);
    return function;
  }

  void body(const Body& parts, ir::Graph& graph, Scope* outer) {
    Scope scope = {
        .outer = outer, .depth = outer != nullptr ? outer->depth + 1 : 0, .graph = &graph};
    if (scope.depth > kDeepestGraph) fail("subgraphs are nested more than {} deep", kDeepestGraph);
    scope.values.reserve(parts.nodes.size() + parts.initializers.size());
    inputs_and_initializers(parts, scope);
    // All names are defined before any is read, as the nodes may be in any order.
    for (const std::string_view proto : parts.nodes) add_node(proto, scope);
    ir::Node* node = graph.first();
    for (const std::string_view proto : parts.nodes) {
      connect_node(proto, *node, scope);
      node = node->next();
    }
    for (const ValueInfo& info : parts.inner) declare(info, scope);
    scope.reader = &graph.end();
    for (const ValueInfo& info : parts.outputs) {
      ir::Value* value = scope.find(info.name);
      if (value == nullptr) fail("nothing defines the output {}", quote(info.name));
      graph.add_output(value, {.name = std::string(info.name), .declaration = info.declaration});
      if (value->graph() == &graph && value->producer() != nullptr && !info.type.empty()) {
        value->type = types_.decode(info.type);
      }
    }
    if (!scope.sorted) sort_nodes(graph);
  }

  void inputs_and_initializers(const Body& parts, Scope& scope) {
    ir::Graph& graph = *scope.graph;
    const bool is_main = &graph == &model_->graph();
    // Old files have to list every weight as an input, and runtimes let none be overridden.
    const bool lists_constants = is_main && model_->ir_version < kFirstIrWithFreeInitializers;

    std::vector<StoredTensor> tensors;
    std::unordered_map<std::string_view, Tensor> by_name;
    for (const std::string_view proto : parts.initializers) {
      const StoredTensor& stored = tensors.emplace_back(decode_tensor(proto, file_, folder_));
      if (!by_name.emplace(stored.name, stored.tensor).second) {
        fail("two initializers have the name {}", quote(stored.name));
      }
    }
    for (const ValueInfo& info : parts.inputs) {
      const auto initial = by_name.find(info.name);
      ir::Value* input = nullptr;
      if (initial != by_name.end() && lists_constants) {
        input = model_->new_constant(initial->second);
      } else {
        input = graph.add_input(
            {}, is_main ? types_.decode_input(info.type) : types_.decode(info.type));
        if (initial != by_name.end()) input->default_value = initial->second;
      }
      input->declaration = info.declaration;
      scope.define(info.name, input);
    }
    for (StoredTensor& stored : tensors) {
      if (!scope.values.contains(stored.name)) {
        scope.define(stored.name, model_->new_constant(stored.tensor));
      }
      graph.initializers.push_back(scope.values.at(stored.name));
      graph.initializers.back()->initializer_extras = std::move(stored.extras);
    }
    for (const std::string_view proto : parts.sparse_initializers) {
      StoredSparseTensor sparse = decode_sparse_tensor(proto, file_, folder_);
      if (!scope.values.contains(sparse.name) || by_name.contains(sparse.name)) {
        scope.define(sparse.name, graph.add_loose_value({}, sparse.type));
      }
      graph.initializers.push_back(scope.values.at(sparse.name));
      graph.initializers.back()->sparse_initializer = std::move(sparse.proto);
    }
  }

  void declare(const ValueInfo& info, Scope& scope) {
    const auto found = scope.values.find(info.name);
    if (found == scope.values.end()) return;
    ir::Value& value = *found->second;
    if (value.constant() != nullptr) {
      value.declaration.extras = info.declaration.extras;
    } else if (value.producer() != nullptr || value.type.kind == ir::Type::Kind::Unknown) {
      value.declaration = info.declaration;
      value.type = types_.decode(info.type);
    }
  }

  static void add_node(std::string_view proto, Scope& scope) {
    check_interrupt();
    std::string_view op_type;
    std::string_view domain;
    Protos outputs;
    for (const Field& field : Fields(proto)) {
      if (field.number == NodeField::OpType) op_type = field.bytes();
      if (field.number == NodeField::Domain) domain = field.bytes();
      if (field.number == NodeField::Output) outputs.push_back(field.bytes());
    }
    if (op_type.empty()) throw wire::Malformed("a node names no operator");
    ir::Graph& graph = *scope.graph;
    ir::Node& node =
        *graph.insert(graph.end(), ir::find_op(domain, op_type), {}, {}, outputs.size());
    if (node.is(ir::Op::Other)) {
      node.op_type = op_type;
    } else if (graph.opset == 0) {
      fail("the model uses {}, but names no opset for ONNX's own operators", op_type);
    }
    node.domain = domain;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].empty()) {
        node.omit_output(i);
      } else {
        scope.define(outputs[i], node.output(i));
      }
    }
  }

  void connect_node(std::string_view proto, ir::Node& node, Scope& scope) {
    scope.reader = &node;
    Protos inputs;
    for (const Field& field : Fields(proto)) {
      switch (field.number) {
        case NodeField::Input:
          inputs.push_back(field.bytes());
          break;
        case NodeField::Name:
          node.name = field.bytes();
          break;
        case NodeField::Overload:
          node.overload = field.bytes();
          break;
        case NodeField::Attribute:
          node.attributes.add(attribute(field.bytes(), &scope));
          break;
        case NodeField::Output:
        case NodeField::OpType:
        case NodeField::Domain:
          break;
        default:
          node.extras += field.whole;
      }
    }
    settle_axes(node);
    for (ir::Graph* subgraph : node.subgraphs()) subgraph->owner = &node;
    for (size_t i = 0; i < inputs.size(); ++i) {
      ir::Value* input = scope.find(inputs[i]);
      if (input == nullptr && !inputs[i].empty()) {
        fail("{} reads {}, which nothing defines", describe(node), quote(inputs[i]));
      }
      node.set_input(i, input);
    }
  }

  /// A function's default has no scope, so a graph in it only passes through.
  ir::Attribute attribute(std::string_view proto, Scope* scope) {
    ir::Attribute attribute = {.name = std::string(wire::find_bytes(proto, AttributeField::Name))};
    const std::optional<uint32_t> number = value_field(proto);
    const bool holds_graphs = number == AttributeField::Graph || number == AttributeField::Graphs;
    if (!number || (holds_graphs && scope == nullptr)) {
      attribute.value = opaque_attribute(proto);
      return attribute;
    }
    std::vector<Field> values;
    for (const Field& field : Fields(proto)) {
      if (field.number == number) {
        values.push_back(field);
      } else if (!holds_plain_value(field.number) && field.number != AttributeField::Name &&
                 field.number != AttributeField::Type) {
        attribute.extras += field.whole;
      }
    }
    if (values.size() != 1 &&
        (number == AttributeField::Tensor || number == AttributeField::Graph)) {
      fail("the attribute {} must have one value, but has {}", quote(attribute.name),
           values.size());
    }
    attribute.value = attribute_value(*number, values, scope, attribute.extras);
    return attribute;
  }

  ir::AttributeValue attribute_value(uint32_t number, const std::vector<Field>& fields,
                                     Scope* scope, std::string& extras) {
    switch (number) {
      case AttributeField::Float:
        return fields.empty() ? 0.0F : fields.back().real();
      case AttributeField::Int:
        return fields.empty() ? 0 : fields.back().integer();
      case AttributeField::String:
        return std::string(fields.empty() ? "" : fields.back().bytes());
      case AttributeField::Tensor:
        return attribute_tensor(fields.back(), extras);
      case AttributeField::Graph:
        return subgraph(fields.back(), *scope);
      case AttributeField::Floats:
        return numbers_of<std::vector<float>>(fields);
      case AttributeField::Ints:
        return numbers_of<Ints>(fields);
      case AttributeField::Strings: {
        std::vector<std::string> strings;
        for (const Field& field : fields) strings.emplace_back(field.bytes());
        return strings;
      }
      case AttributeField::Tensors: {
        std::vector<Tensor> tensors;
        for (const Field& field : fields) tensors.push_back(attribute_tensor(field, extras));
        return tensors;
      }
      default: {
        std::vector<ir::Graph*> graphs;
        for (const Field& field : fields) graphs.push_back(subgraph(field, *scope));
        return graphs;
      }
    }
  }

  /// What else the TensorProto says stays in `extras`, under the same field number.
  Tensor attribute_tensor(const Field& field, std::string& extras) {
    const StoredTensor stored = decode_tensor(field.bytes(), file_, folder_);
    wire::Message rest;
    rest.optional_bytes(TensorField::Name, stored.name).verbatim(stored.extras);
    extras += wire::Message().nested(field.number, rest).str();
    return stored.tensor;
  }

  ir::OpaqueAttribute opaque_attribute(std::string_view proto) {
    wire::Message message;
    for (const Field& field : Fields(proto)) {
      if (field.number == AttributeField::SparseTensor ||
          field.number == AttributeField::SparseTensors) {
        message.bytes(field.number, decode_sparse_tensor(field.bytes(), file_, folder_).proto);
      } else {
        message.verbatim(field.whole);
      }
    }
    return {message.str()};
  }

  ir::Graph* subgraph(const Field& field, Scope& scope) {
    ir::Graph* inner = model_->new_graph(scope.graph->opset);
    graph(field.bytes(), *inner, &scope);
    return inner;
  }

  const Buffer& file_;
  DataFolder& folder_;
  TypeDecoder types_;
  std::unique_ptr<ir::Model> model_ = std::make_unique<ir::Model>(0);
};

}  // namespace

std::unique_ptr<ir::Model> decode_model(const Buffer& file, DataFolder& folder) {
  return Decoder(file, folder).model();
}

}  // namespace onnxsmith::io
