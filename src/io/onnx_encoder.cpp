#include "io/onnx_encoder.h"

#include <algorithm>
#include <unordered_set>
#include <variant>

#include "base/progress.h"
#include "io/file_plan.h"
#include "io/onnx_fields.h"
#include "io/type_proto.h"

namespace onnxsmith::io {
namespace {

using wire::Message;

/// For a model that states none.
constexpr int64_t kDefaultIrVersion = 10;

/// Shape inference reads shapes, axes and split sizes, and cannot if they are external.
bool may_be_external(const Tensor& tensor) {
  const bool may_be_sizes = tensor.dtype() == DType::Int64 && tensor.rank() == 1;
  return tensor.dtype() != DType::String && tensor.byte_size() >= (may_be_sizes ? 65536 : 1024);
}

Message value_info(std::string_view name, std::string_view type, std::string_view extras) {
  Message info;
  info.bytes(ValueInfoField::Name, name)
      .optional_bytes(ValueInfoField::Type, type)
      .verbatim(extras);
  return info;
}

Message interface_info(std::string_view name, const ir::Declaration& declared,
                       const ir::Type& type) {
  return value_info(name, declared.type.empty() ? encode_type(type) : declared.type,
                    declared.extras);
}

/// The version of the default domain is the graph's, whatever the list says.
void add_opset_imports(Message& message, uint32_t number, std::vector<ir::OpsetImport> imports,
                       int opset, bool needs_default) {
  const auto is_default = [](const ir::OpsetImport& entry) {
    return is_default_domain(entry.domain);
  };
  if (needs_default && std::ranges::none_of(imports, is_default)) imports.emplace_back();
  for (const ir::OpsetImport& entry : imports) {
    const int64_t version = is_default(entry) ? opset : entry.version;
    message.nested(
        number,
        Message().bytes(OpsetField::Domain, entry.domain).integer(OpsetField::Version, version));
  }
}

/// Whether ONNX's inference gets a size wrong, so that its checker would reject the true shapes
/// from there on. It adds `output_padding` to a size that `auto_pad` fixes, and before opset 22 it
/// gives a pool that rounds up a last window which runtimes leave out.
bool misleads_checker(const ir::Graph* graph) {
  constexpr int kFirstWithTruePoolSizes = 22;
  return std::ranges::any_of(graph->nodes(), [&](const ir::Node* node) {
    const auto* extra = node->attributes.get<Ints>("output_padding");
    const auto* padding = node->attributes.get<std::string>("auto_pad");
    if (extra != nullptr && padding != nullptr && padding->starts_with("SAME"))
      return std::ranges::count(*extra, 0) != std::ssize(*extra);
    const auto* rounds_up = node->attributes.get<int64_t>("ceil_mode");
    return graph->opset < kFirstWithTruePoolSizes && rounds_up != nullptr && *rounds_up != 0;
  });
}

/// Writes the main graph or a function's body.
class Encoder {
 public:
  Encoder(ir::Graph& root, const EncodeOptions& options)
      : options_(options), plan_(plan_file(root)), in_function_(&root != &root.model().graph()) {
    assign_names(plan_);
    // A function serves callers of any type, so nothing that was inferred in it is written.
    states_inferred_types_ = !in_function_ && std::ranges::none_of(plan_.graphs, misleads_checker);
  }

  bool wrote_standard_operator() const { return wrote_standard_operator_; }

  Message graph(const ir::Graph& graph) {
    Message message;
    add_nodes(message, GraphField::Node, graph);
    message.bytes(GraphField::Name, graph.name.empty() ? "graph" : graph.name);
    add_initializers(message, graph);
    for (const ir::Value* input : listed_inputs(graph)) {
      message.nested(GraphField::Input,
                     interface_info(input->name, input->declaration, input->type));
    }
    for (size_t i = 0; i < graph.ports().size(); ++i) {
      const ir::OutputPort& port = graph.ports()[i];
      const ir::Type type = in_function_ ? ir::Type() : graph.outputs()[i]->type;
      message.nested(GraphField::Output, interface_info(port.name, port.declaration, type));
    }
    add_value_infos(message, GraphField::ValueInfo, graph);
    message.verbatim(graph.extras);
    return message;
  }

  Message function(const ir::Function& function) {
    const ir::Graph& body = *function.body;
    Message message;
    message.bytes(FunctionField::Name, function.name);
    for (const ir::Value* input : body.inputs()) message.bytes(FunctionField::Input, input->name);
    for (const ir::OutputPort& port : body.ports()) message.bytes(FunctionField::Output, port.name);
    add_nodes(message, FunctionField::Node, body);
    add_opset_imports(message, FunctionField::OpsetImport, function.opset_imports, body.opset,
                      wrote_standard_operator_);
    message.bytes(FunctionField::Domain, function.domain);
    for (const ir::Attribute& item : function.defaults) {
      message.nested(FunctionField::Default, attribute(item));
    }
    for (const ir::Value* input : body.inputs())
      add_value_info(message, FunctionField::ValueInfo, *input);
    add_value_infos(message, FunctionField::ValueInfo, body);
    message.optional_bytes(FunctionField::Overload, function.overload).verbatim(function.extras);
    return message;
  }

 private:
  struct NamedConstant {
    std::string_view name;
    const ir::Value* value = nullptr;
  };

  /// The graph's stored values, and the copies for its outputs.
  std::vector<NamedConstant> stored(const ir::Graph& graph) const {
    const GraphPlan& plan = plan_.plans.at(&graph);
    std::vector<NamedConstant> all;
    for (const ir::Value* value : plan.stored) all.push_back({value->name, value});
    for (size_t i = 0; i < plan.outputs.size(); ++i) {
      if (plan.outputs[i] == OutputForm::Copy)
        all.push_back({graph.ports()[i].name, graph.outputs()[i]});
    }
    return all;
  }

  ir::Values listed_inputs(const ir::Graph& graph) const {
    ir::Values inputs = graph.inputs();
    if (plan_.constants != ConstantForm::ListedInitializer) return inputs;
    ir::Values constants = plan_.plans.at(&graph).stored;
    std::erase_if(constants, [](const ir::Value* value) { return value->constant() == nullptr; });
    // The reader creates values in the order of the file's inputs.
    std::ranges::sort(constants, {}, &ir::Value::id);
    ir::Values merged;
    auto next = constants.begin();
    for (ir::Value* input : inputs) {
      while (next != constants.end() && (*next)->id() < input->id()) merged.push_back(*next++);
      merged.push_back(input);
    }
    merged.insert(merged.end(), next, constants.end());
    return merged;
  }

  Message tensor(const Tensor& tensor, std::string_view name, bool is_main_initializer) const {
    if (!options_.place || !may_be_external(tensor)) return encode_tensor(tensor, name);
    return encode_tensor(tensor, name, options_.place({tensor, is_main_initializer ? name : ""}));
  }

  void add_initializers(Message& message, const ir::Graph& graph) const {
    for (const auto& [name, value] : stored(graph)) {
      if (!value->sparse_initializer.empty()) {
        message.nested(GraphField::SparseInitializer,
                       rename_sparse_tensor(value->sparse_initializer, name));
      } else if (value->constant() == nullptr || plan_.constants != ConstantForm::Node) {
        const Tensor& data =
            value->constant() != nullptr ? *value->constant() : *value->default_value;
        // A runtime takes a weight from memory only if it is a constant of the main graph.
        const bool is_main = graph.owner == nullptr && value->constant() != nullptr;
        message.nested(GraphField::Initializer,
                       tensor(data, name, is_main).verbatim(value->initializer_extras));
      }
    }
  }

  void add_nodes(Message& message, uint32_t number, const ir::Graph& graph) {
    if (plan_.constants == ConstantForm::Node) {
      for (const auto& [name, value] : stored(graph)) {
        if (value->constant() != nullptr)
          message.nested(number, constant_node(name, *value->constant()));
      }
    }
    for (const ir::Node* next = graph.first(); next != nullptr; next = next->next()) {
      message.nested(number, node(*next));
    }
    const std::vector<OutputForm>& forms = plan_.plans.at(&graph).outputs;
    for (size_t i = 0; i < forms.size(); ++i) {
      if (forms[i] != OutputForm::Identity) continue;
      Message identity;
      identity.bytes(NodeField::Input, graph.outputs()[i]->name);
      message.nested(number, standard_node(identity, ir::Op::Identity, graph.ports()[i].name));
    }
  }

  Message& standard_node(Message& node, ir::Op op, std::string_view output) {
    wrote_standard_operator_ = true;
    return node.bytes(NodeField::Output, output).bytes(NodeField::OpType, ir::name(op));
  }

  Message constant_node(std::string_view name, const Tensor& value) {
    Message node;
    standard_node(node, ir::Op::Constant, name);
    node.nested(NodeField::Attribute, attribute({.name = "value", .value = value}));
    return node;
  }

  Message node(const ir::Node& node) {
    check_interrupt();
    if (ir::is_composite(node.op()))
      fail("{} must be legalized before it is written", describe(node));
    wrote_standard_operator_ |= !node.is(ir::Op::Other);
    const auto name_of = [](const ir::Value* value) {
      return value != nullptr ? std::string_view(value->name) : std::string_view();
    };
    Message message;
    for (const ir::Value* input : node.inputs()) message.bytes(NodeField::Input, name_of(input));
    for (const ir::Value* output : node.outputs())
      message.bytes(NodeField::Output, name_of(output));
    message.optional_bytes(NodeField::Name, node.name).bytes(NodeField::OpType, node.type_name());
    for (const ir::Attribute& item : node.attributes)
      message.nested(NodeField::Attribute, attribute(item));
    message.optional_bytes(NodeField::Domain, node.domain);
    message.optional_bytes(NodeField::Overload, node.overload).verbatim(node.extras);
    return message;
  }

  Message attribute(const ir::Attribute& attribute) {
    Message message;
    if (const auto* opaque = std::get_if<ir::OpaqueAttribute>(&attribute.value)) {
      for (const wire::Field& field : wire::Fields(opaque->proto)) {
        if (field.number != AttributeField::Name) message.verbatim(field.whole);
      }
      message.bytes(AttributeField::Name, attribute.name);
      return message;
    }
    message.bytes(AttributeField::Name, attribute.name);
    // The reader keeps the names and doc strings of an attribute's tensors among its extras.
    std::vector<std::string_view> tensor_extras;
    for (const wire::Field& field : wire::Fields(attribute.extras)) {
      if (field.number == AttributeField::Tensor || field.number == AttributeField::Tensors) {
        tensor_extras.push_back(field.bytes());
      } else {
        message.verbatim(field.whole);
      }
    }
    const uint32_t number = add_attribute_value(message, attribute.value, tensor_extras);
    message.integer(AttributeField::Type, attribute_type_code(number));
    return message;
  }

  /// Gives the number of the field that it wrote.
  uint32_t add_attribute_value(Message& message, const ir::AttributeValue& value,
                               const std::vector<std::string_view>& tensor_extras) {
    size_t tensors = 0;
    const auto add = [&]<typename T>(uint32_t number, const T& item) {
      if constexpr (std::is_same_v<T, int64_t>) {
        message.integer(number, item);
      } else if constexpr (std::is_same_v<T, float>) {
        message.real(number, item);
      } else if constexpr (std::is_same_v<T, std::string>) {
        message.bytes(number, item);
      } else if constexpr (std::is_same_v<T, Tensor>) {
        const std::string_view extras =
            tensors < tensor_extras.size() ? tensor_extras[tensors++] : "";
        message.nested(number, tensor(item, {}, false).verbatim(extras));
      } else {
        message.nested(number, graph(*item));
      }
    };
    uint32_t written = 0;
    const auto add_if = [&]<typename T>(std::type_identity<T>, uint32_t single, uint32_t repeated) {
      if (const auto* item = std::get_if<T>(&value)) add(written = single, *item);
      if (const auto* items = std::get_if<std::vector<T>>(&value)) {
        written = repeated;
        for (const T& item : *items) add(repeated, item);
      }
    };
    add_if(std::type_identity<int64_t>(), AttributeField::Int, AttributeField::Ints);
    add_if(std::type_identity<float>(), AttributeField::Float, AttributeField::Floats);
    add_if(std::type_identity<std::string>(), AttributeField::String, AttributeField::Strings);
    add_if(std::type_identity<Tensor>(), AttributeField::Tensor, AttributeField::Tensors);
    add_if(std::type_identity<ir::Graph*>(), AttributeField::Graph, AttributeField::Graphs);
    return written;
  }

  void add_value_infos(Message& message, uint32_t number, const ir::Graph& graph) const {
    const GraphPlan& plan = plan_.plans.at(&graph);
    // A graph's outputs are declared as such, but a function's have only their names.
    std::unordered_set<const ir::Value*> declared;
    for (size_t i = 0; i < plan.outputs.size() && number == GraphField::ValueInfo; ++i) {
      if (plan.outputs[i] == OutputForm::Direct) declared.insert(graph.outputs()[i]);
    }
    for (const ir::Value* value : plan.stored) {
      if (value->constant() == nullptr || value->declaration.extras.empty() ||
          plan_.constants == ConstantForm::ListedInitializer || declared.contains(value)) {
        continue;
      }
      message.nested(number, interface_info(value->name, value->declaration, value->type));
    }
    for (const ir::Node* node = graph.first(); node != nullptr; node = node->next()) {
      for (const ir::Value* output : node->outputs()) {
        if (output != nullptr && !declared.contains(output))
          add_value_info(message, number, *output);
      }
    }
  }

  void add_value_info(Message& message, uint32_t number, const ir::Value& value) const {
    const ir::Declaration& declared = value.declaration;
    const bool inferred =
        states_inferred_types_ && (declared.type.empty() ? options_.inferred_value_info
                                                         : supersedes(value.type, declared.type));
    const std::string type = inferred ? encode_type(value.type) : declared.type;
    if (type.empty() && declared.extras.empty()) return;
    message.nested(number, value_info(value.name, type, declared.extras));
  }

  const EncodeOptions& options_;
  FilePlan plan_;
  bool in_function_;
  bool states_inferred_types_ = false;
  bool wrote_standard_operator_ = false;
};

}  // namespace

Message encode_model(ir::Model& model, const EncodeOptions& options) {
  // Functions come first, so that a constant which they share ends with its name in the main graph.
  std::vector<Message> functions;
  for (const ir::Function& function : model.functions) {
    functions.push_back(Encoder(*function.body, options).function(function));
  }
  Encoder encoder(model.graph(), options);
  Message message;
  message.integer(ModelField::IrVersion,
                  model.ir_version != 0 ? model.ir_version : kDefaultIrVersion);
  message.optional_bytes(ModelField::ProducerName, model.producer_name);
  message.optional_bytes(ModelField::ProducerVersion, model.producer_version);
  message.nested(ModelField::Graph, encoder.graph(model.graph()));
  const bool has_opsets = model.ir_version != 1 && model.ir_version != 2;
  add_opset_imports(message, ModelField::OpsetImport, model.opset_imports, model.opset(),
                    has_opsets && encoder.wrote_standard_operator());
  for (const Message& function : functions) message.nested(ModelField::Function, function);
  message.verbatim(model.extras);
  return message;
}

}  // namespace onnxsmith::io
