#include <algorithm>

#include "api/inspect/parts.h"
#include "io/type_proto.h"

namespace onnxsmith::api {
namespace {

bool is_told(const sym::Expr& dim) {
  return std::ranges::none_of(
      dim.symbols(), [](const sym::Expr& symbol) { return symbol.as_symbol()->name.empty(); });
}

Port port(const std::string& name, ir::Type type) {
  Port port{.name = name};
  if (type.kind == ir::Type::Kind::Tensor && type.dtype != DType::Unknown)
    port.dtype = onnxsmith::name(type.dtype);
  if (type.shape) {
    port.shape.emplace();
    for (sym::Expr& dim : *type.shape) {
      if (dim.is_constant()) {
        port.shape->emplace_back(*dim.constant());
      } else if (is_told(dim)) {
        port.shape->emplace_back(to_string(dim));
      } else {
        port.shape->emplace_back();
        dim = sym::Expr::unknown();
      }
    }
  }
  port.type = to_string(type);
  return port;
}

ir::Type completed(ir::Type inferred, const ir::Type& declared) {
  if (inferred.kind == ir::Type::Kind::Unknown) return declared;
  if (inferred.dtype == DType::Unknown) inferred.dtype = declared.dtype;
  if (!inferred.shape) inferred.shape = declared.shape;
  if (!declared.shape || declared.shape->size() != inferred.shape->size()) return inferred;
  for (size_t axis = 0; axis < declared.shape->size(); ++axis) {
    if (!is_told((*inferred.shape)[axis])) (*inferred.shape)[axis] = (*declared.shape)[axis];
  }
  return inferred;
}

}  // namespace

std::vector<Port> input_ports(const ir::Graph& graph) {
  std::vector<Port> ports;
  for (const ir::Value* input : graph.inputs()) {
    ports.push_back(port(input->name, input->type));
    ports.back().has_default = input->default_value.has_value();
  }
  return ports;
}

std::vector<Port> output_ports(const ir::Graph& graph) {
  std::vector<Port> ports;
  for (size_t i = 0; i < graph.ports().size(); ++i) {
    const auto& [name, declaration] = graph.ports()[i];
    const ir::Type declared = io::TypeDecoder().decode_input(declaration.type);
    ports.push_back(port(name, completed(graph.outputs()[i]->type, declared)));
  }
  return ports;
}

}  // namespace onnxsmith::api
