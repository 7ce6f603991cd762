// Reads a workspace. Each function gives plain data, so that Python runs only once it is done.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <set>

#include "api/surgery/parts.h"
#include "base/error.h"
#include "bindings/graph_attributes.h"
#include "bindings/workspace.h"
#include "io/metadata.h"
#include "ops/arguments.h"

namespace onnxsmith::bindings {
namespace {

using Self = const Workspace&;

std::vector<Text> to_texts(const std::vector<std::string>& strings) {
  std::vector<Text> texts;
  for (const std::string& string : strings) texts.push_back({string});
  return texts;
}

/// Absent for a subgraph, and for what only passes through.
std::optional<AttributeArgument> attribute(Self self, size_t node, const Text& name) {
  const ir::Attribute* found = self.node(node).attributes.find(name.bytes);
  if (found == nullptr) return std::nullopt;
  return std::visit(
      []<typename T>(const T& value) -> std::optional<AttributeArgument> {
        if constexpr (std::is_same_v<T, float>) {
          return static_cast<double>(value);
        } else if constexpr (std::is_same_v<T, std::vector<float>>) {
          return std::vector<double>(value.begin(), value.end());
        } else if constexpr (std::is_same_v<T, std::string>) {
          return Text{value};
        } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
          return to_texts(value);
        } else if constexpr (std::is_constructible_v<AttributeArgument, T>) {
          return value;
        } else {
          return std::nullopt;
        }
      },
      found->value);
}

std::vector<size_t> subgraphs(Self self, size_t node, const Text& name) {
  const ir::Attributes& attributes = self.node(node).attributes;
  std::vector<size_t> ids;
  if (const auto* one = attributes.get<ir::Graph*>(name.bytes)) ids.push_back((*one)->end().id());
  if (const auto* many = attributes.get<std::vector<ir::Graph*>>(name.bytes)) {
    for (const ir::Graph* graph : *many) ids.push_back(graph->end().id());
  }
  return ids;
}

auto find_nodes(Self self, size_t graph, const std::vector<Text>& operators) {
  std::vector<ir::Node*> nodes = ir::all_nodes(self.graph(graph));
  if (operators.empty()) return ids_of(nodes);
  std::vector<surgery::Operator> wanted;
  std::set<std::string> plugins;  // One that is in the graph needs no domain.
  for (const auto& [text] : operators) {
    if (std::ranges::count(nodes, text, &ir::Node::op_type) > 0 && !text.empty())
      plugins.insert(text);
    if (!plugins.contains(text) || ir::find_op("", text) != ir::Op::Other)
      wanted.push_back(surgery::parse_operator(text));
  }
  std::erase_if(nodes, [&](const ir::Node* node) {
    const auto fits = [&](const surgery::Operator& op) { return op.is_that_of(*node); };
    return !plugins.contains(node->op_type) && std::ranges::none_of(wanted, fits);
  });
  return ids_of(nodes);
}

std::optional<std::vector<SizeArgument>> shape(Self self, size_t value) {
  const surgery::Sizes sizes = surgery::sizes_of(self.typed_value(value).type);
  if (!sizes) return std::nullopt;
  std::vector<SizeArgument> result;
  for (const surgery::Size& size : *sizes) {
    SizeArgument& item = result.emplace_back();
    if (const auto* fixed = std::get_if<int64_t>(&size)) item = *fixed;
    if (const auto* name = std::get_if<std::string>(&size)) item = Text{*name};
  }
  return result;
}

std::optional<Tensor> tensor(Self self, size_t id) {
  const ir::Value& value = self.value(id);
  return value.default_value ? value.default_value : ops::constant_tensor(&value);
}

/// The data type, the dimensions, and a copy of the elements: bytes, or a list of strings.
nb::tuple elements(const Tensor& tensor) {
  if (tensor.dtype() == DType::String) {
    return nb::make_tuple(name(tensor.dtype()), tensor.dims(), to_texts(tensor.to_strings()));
  }
  const Buffer buffer = tensor.bytes();
  return nb::make_tuple(name(tensor.dtype()), tensor.dims(),
                        nb::bytes(buffer.bytes.data(), buffer.bytes.size()));
}

void bind_graph_queries(nb::class_<Workspace>& type) {
  type.def("main_graph",
           [](Self self) {
             const emit::Builder* builder = self.builder();
             return (builder != nullptr ? builder->graph() : self.model().graph()).end().id();
           })
      .def("opset", [](Self self, size_t graph) { return self.graph(graph).opset; })
      .def("graph_name", [](Self self, size_t graph) { return Text{self.graph(graph).name}; })
      .def("nodes", [](Self self, size_t graph) { return ids_of(self.graph(graph).nodes()); })
      .def("values",
           [](Self self, size_t graph) { return ids_of(surgery::values_of(self.graph(graph))); })
      .def("graph_inputs",
           [](Self self, size_t graph) {
             ir::Values inputs = self.graph(graph).inputs();
             std::erase_if(inputs, [](const ir::Value* x) { return x->default_value.has_value(); });
             return ids_of(inputs);
           })
      .def("graph_outputs",
           [](Self self, size_t graph) { return ids_of(self.graph(graph).outputs()); })
      .def("output_names",
           [](Self self, size_t graph) {
             std::vector<Text> names;
             for (const ir::OutputPort& port : self.graph(graph).ports())
               names.push_back({port.name});
             return names;
           })
      .def("metadata",
           [](Self self) {
             std::vector<std::pair<Text, Text>> entries;
             for (const auto& [key, value] : io::metadata_of(self.model()))
               entries.push_back({{key}, {value}});
             return entries;
           })
      .def("find_nodes", find_nodes)
      .def("find_node",
           [](Self self, size_t graph, const Text& name) {
             return surgery::find_node(self.graph(graph), name.bytes).id();
           })
      .def("find_value", [](Self self, size_t graph, const Text& name) {
        return surgery::find_value(self.graph(graph), name.bytes).id();
      });
}

void bind_node_queries(nb::class_<Workspace>& type) {
  type.def("has_node", [](Self self, size_t id) { return surgery::is_live(self.model().node(id)); })
      .def("node_name", [](Self self, size_t id) { return Text{self.model().node(id).name}; })
      .def("domain", [](Self self, size_t id) { return Text{self.model().node(id).domain}; })
      .def(
          "operator",
          [](Self self, size_t id) { return Text{std::string(self.model().node(id).type_name())}; })
      .def("node_graph", [](Self self, size_t id) { return self.node(id).graph().end().id(); })
      .def("inputs", [](Self self, size_t id) { return ids_of(self.node(id).inputs()); })
      .def("outputs", [](Self self, size_t id) { return ids_of(self.node(id).outputs()); })
      .def("attribute_names",
           [](Self self, size_t id) {
             std::vector<Text> names;
             for (const ir::Attribute& item : self.node(id).attributes)
               names.push_back({item.name});
             return names;
           })
      .def("attribute", attribute)
      .def("subgraphs", subgraphs);
}

void bind_value_queries(nb::class_<Workspace>& type) {
  type.def("has_value",
           [](Self self, size_t id) { return surgery::is_live(self.model().value(id)); })
      .def("value_name", [](Self self, size_t id) { return Text{self.model().value(id).name}; })
      .def("dtype", [](Self self, size_t id) { return name(self.typed_value(id).dtype()); })
      .def("shape", shape)
      .def("producer",
           [](Self self, size_t id) { return ids_of(std::vector{self.value(id).producer()})[0]; })
      .def("readers", [](Self self, size_t id) { return ids_of(surgery::readers(self.value(id))); })
      .def("is_output", [](Self self, size_t id) { return self.value(id).is_graph_output(); })
      .def("is_constant",
           [](Self self, size_t id) { return ops::constant_tensor(&self.value(id)).has_value(); })
      .def("tensor", tensor)
      .def_static("elements", elements);
}

}  // namespace

void bind_queries(nb::class_<Workspace>& type) {
  bind_graph_queries(type);
  bind_node_queries(type);
  bind_value_queries(type);
}

}  // namespace onnxsmith::bindings
