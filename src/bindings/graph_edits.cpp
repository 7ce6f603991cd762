// Changes a workspace.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "base/error.h"
#include "bindings/graph_attributes.h"
#include "bindings/workspace.h"
#include "io/metadata.h"

namespace onnxsmith::bindings {
namespace {

using namespace nb::literals;
using Self = const Workspace&;
/// None, a value's id, or plain numbers.
using OperandArgument = std::variant<std::monostate, size_t, Tensor>;
using ShapeArgument = std::optional<std::vector<SizeArgument>>;

ir::AttributeValue to_attribute(const AttributeArgument& argument) {
  return std::visit(
      []<typename T>(const T& value) -> ir::AttributeValue {
        if constexpr (std::is_same_v<T, double>) {
          return static_cast<float>(value);
        } else if constexpr (std::is_same_v<T, std::vector<double>>) {
          return std::vector<float>(value.begin(), value.end());
        } else if constexpr (std::is_same_v<T, Text>) {
          return value.bytes;
        } else if constexpr (std::is_same_v<T, std::vector<Text>>) {
          std::vector<std::string> strings;
          for (const Text& text : value) strings.push_back(text.bytes);
          return strings;
        } else if constexpr (std::is_same_v<T, Tensor>) {
          return surgery::detached(value);
        } else if constexpr (std::is_same_v<T, std::vector<Tensor>>) {
          std::vector<Tensor> tensors;
          for (const Tensor& tensor : value) tensors.push_back(surgery::detached(tensor));
          return tensors;
        } else {
          return value;
        }
      },
      argument);
}

std::vector<surgery::Operand> to_operands(Self self, const std::vector<OperandArgument>& items) {
  std::vector<surgery::Operand> operands;
  for (const OperandArgument& item : items) {
    surgery::Operand& operand = operands.emplace_back(nullptr);
    if (const auto* id = std::get_if<size_t>(&item)) operand = &self.value(*id);
    if (const auto* numbers = std::get_if<Tensor>(&item)) operand = *numbers;
  }
  return operands;
}

surgery::Sizes to_sizes(const ShapeArgument& shape) {
  if (!shape) return std::nullopt;
  std::vector<surgery::Size> sizes;
  for (const SizeArgument& item : *shape) {
    surgery::Size& size = sizes.emplace_back();
    if (const auto* fixed = std::get_if<int64_t>(&item)) size = *fixed;
    if (const auto* name = std::get_if<Text>(&item)) size = name->bytes;
  }
  return sizes;
}

std::optional<std::string> to_name(const std::optional<Text>& name) {
  return name ? std::optional(name->bytes) : std::nullopt;
}

surgery::Editor& main_editor(Self self, size_t graph) {
  surgery::Editor& editor = self.editor();
  if (self.graph(graph).owner != nullptr)
    fail("a subgraph keeps its number of inputs and outputs. Replace their values instead");
  return editor;
}

size_t add_node(Self self, size_t graph, const Text& op, const std::vector<OperandArgument>& inputs,
                const std::vector<std::pair<Text, AttributeArgument>>& attributes, size_t outputs,
                std::optional<int64_t> version, const Text& name) {
  surgery::NodeRequest request = {.op = surgery::parse_operator(op.bytes),
                                  .operands = to_operands(self, inputs),
                                  .outputs = outputs,
                                  .version = version,
                                  .name = name.bytes};
  for (const auto& [key, value] : attributes)
    request.attributes.set(key.bytes, to_attribute(value));
  const emit::Builder* builder = self.builder();
  if (builder == nullptr || &builder->graph() != &self.graph(graph))
    return self.editor().add_node(self.graph(graph), request).id();
  ir::Node& node = surgery::write_node(builder->anchor(), request);
  node.origin = builder->origin();
  return node.id();
}

size_t add_constant(Self self, const Tensor& tensor, const std::optional<Text>& name) {
  if (self.builder() == nullptr) return self.editor().add_constant(tensor, to_name(name)).id();
  return self.model().new_constant(surgery::detached(tensor), to_name(name).value_or(""))->id();
}

void set_outputs(Self self, size_t graph, const std::vector<size_t>& ids) {
  ir::Values values;
  for (const size_t id : ids) values.push_back(&self.value(id));
  main_editor(self, graph).set_outputs(values);
}

void set_attribute(Self self, size_t node, const Text& name,
                   const std::optional<AttributeArgument>& value) {
  self.editor().set_attribute(self.node(node), name.bytes,
                              value ? std::optional(to_attribute(*value)) : std::nullopt);
}

void set_metadata(Self self, const std::vector<std::pair<Text, Text>>& entries) {
  io::Metadata metadata;
  for (const auto& [key, value] : entries) metadata.emplace_back(key.bytes, value.bytes);
  io::set_metadata(self.editor().model(), metadata);
}

/// Elements narrower than a byte come packed, as a tensor of bytes.
Tensor unpacked(int64_t dtype, const Ints& dims, const Tensor& bytes) {
  return Tensor::view(dtype_from_code(dtype), dims, surgery::detached(bytes).bytes());
}

}  // namespace

void bind_edits(nb::class_<Workspace>& type) {
  type.def("add_node", add_node, "graph"_a, "op"_a, "inputs"_a, "attributes"_a, "outputs"_a,
           "version"_a.none(), "name"_a)
      .def("add_constant", add_constant, "tensor"_a, "name"_a.none())
      .def(
          "add_input",
          [](Self self, size_t graph, const Text& name, int64_t dtype, const ShapeArgument& shape) {
            return main_editor(self, graph)
                .add_input(name.bytes, dtype_from_code(dtype), to_sizes(shape))
                .id();
          },
          "graph"_a, "name"_a, "dtype"_a, "shape"_a.none())
      .def(
          "add_output",
          [](Self self, size_t graph, size_t value, const std::optional<Text>& name) {
            main_editor(self, graph).add_output(self.value(value), to_name(name));
          },
          "graph"_a, "value"_a, "name"_a.none())
      .def("set_outputs", set_outputs)
      .def("set_metadata", set_metadata)
      .def("set_inputs",
           [](Self self, size_t node, const std::vector<OperandArgument>& inputs) {
             self.editor().set_inputs(self.node(node), to_operands(self, inputs));
           })
      .def("set_attribute", set_attribute, "node"_a, "name"_a, "value"_a.none())
      .def("set_operator",
           [](Self self, size_t node, const Text& op) {
             return self.editor()
                 .set_operator(self.node(node), surgery::parse_operator(op.bytes))
                 .id();
           })
      .def("set_tensor",
           [](Self self, size_t value, const Tensor& tensor) {
             return self.editor().set_tensor(self.value(value), tensor).id();
           })
      .def(
          "set_type",
          [](Self self, size_t value, int64_t dtype, const ShapeArgument& shape) {
            self.editor().set_type(self.value(value), dtype_from_code(dtype), to_sizes(shape));
          },
          "value"_a, "dtype"_a, "shape"_a.none())
      .def("rename_value",
           [](Self self, size_t value, const Text& name) {
             self.editor().rename(self.value(value), name.bytes);
           })
      .def("rename_node",
           [](Self self, size_t node, const Text& name) {
             self.editor();
             self.node(node).name = name.bytes;
           })
      .def("rename_graph",
           [](Self self, size_t graph, const Text& name) {
             self.editor();
             self.graph(graph).name = name.bytes;
           })
      .def("replace", [](Self self, size_t from,
                         size_t to) { self.editor().replace(self.value(from), self.value(to)); })
      .def("remove", [](Self self, size_t node) { self.editor().remove(self.node(node)); })
      .def("clean_up", [](Self self, bool inputs) { self.editor().clean_up(inputs); })
      .def_static("unpacked", unpacked);
}

}  // namespace onnxsmith::bindings
