#include "run/ports.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.h"
#include "run/types.h"

namespace onnxsmith::run {
namespace {

using Kind = Value::Kind;

std::optional<std::vector<Axis>> read_shape(const OrtTensorTypeAndShapeInfo* info) {
  if (!ort().TensorTypeAndShape_HasShape(info)) return std::nullopt;
  const auto rank = ask<size_t>(ort().GetDimensionsCount, info);
  Ints sizes(rank);
  std::vector<const char*> names(rank, "");
  check(ort().GetDimensions(info, sizes.data(), rank));
  check(ort().GetSymbolicDimensions(info, names.data(), rank));
  std::vector<Axis> shape(rank);
  for (size_t i = 0; i < rank; ++i) {
    shape[i] = sizes[i] >= 0 ? Axis{.size = sizes[i]} : Axis{.name = names[i]};
  }
  return shape;
}

Port read_type(const OrtTypeInfo* type);

template <typename GetInner, typename Outer>
Port read_inner(GetInner get_inner, const Outer* outer) {
  return read_type(create<OrtTypeInfo>(get_inner, outer).get());
}

Port read_type(const OrtTypeInfo* type) {
  switch (ask<ONNXType>(ort().GetOnnxTypeFromTypeInfo, type)) {
    case ONNX_TYPE_TENSOR: {
      const auto* info =
          ask<const OrtTensorTypeAndShapeInfo*>(ort().CastTypeInfoToTensorInfo, type);
      const DType dtype =
          to_dtype(ask<ONNXTensorElementDataType>(ort().GetTensorElementType, info));
      return {.type = formatted("tensor({})", onnx_name(dtype)),
              .kind = Kind::Tensor,
              .dtype = dtype,
              .shape = read_shape(info)};
    }
    case ONNX_TYPE_SEQUENCE: {
      const Port element =
          read_inner(ort().GetSequenceElementType,
                     ask<const OrtSequenceTypeInfo*>(ort().CastTypeInfoToSequenceTypeInfo, type));
      return {.type = formatted("seq({})", element.type),
              .kind = Kind::Sequence,
              .dtype = element.dtype,
              .key_dtype = element.key_dtype};
    }
    case ONNX_TYPE_MAP: {
      const auto* map = ask<const OrtMapTypeInfo*>(ort().CastTypeInfoToMapTypeInfo, type);
      const DType keys = to_dtype(ask<ONNXTensorElementDataType>(ort().GetMapKeyType, map));
      const Port value = read_inner(ort().GetMapValueType, map);
      return {.type = formatted("map({},{})", onnx_name(keys), value.type),
              .kind = Kind::Map,
              .dtype = value.dtype,
              .key_dtype = keys};
    }
    case ONNX_TYPE_OPTIONAL: {
      Port held =
          read_inner(ort().GetOptionalContainedTypeInfo,
                     ask<const OrtOptionalTypeInfo*>(ort().CastTypeInfoToOptionalTypeInfo, type));
      held.type = formatted("optional({})", held.type);
      held.is_optional = true;
      return held;
    }
    default:
      return {.type = "unknown"};
  }
}

template <typename GetCount, typename GetName, typename GetType>
std::vector<Port> read_ports(const OrtSession* session, GetCount get_count, GetName get_name,
                             GetType get_type) {
  std::vector<Port> ports;
  for (size_t i = 0, count = ask<size_t>(get_count, session); i < count; ++i) {
    Port& port = ports.emplace_back(read_type(create<OrtTypeInfo>(get_type, session, i).get()));
    port.name = ask_text(get_name, session, i);
  }
  return ports;
}

std::string type_text(const Port& port) {
  if (port.kind != Kind::Tensor) return port.type;
  if (!port.shape) return std::string(name(port.dtype));
  std::vector<std::string> axes;
  for (const Axis& axis : *port.shape) {
    axes.push_back(axis.size ? std::to_string(*axis.size) : axis.name.empty() ? "?" : axis.name);
  }
  return formatted("{}[{}]", name(port.dtype), printable(join(axes, ", ")));
}

bool fits(const Port& port, const Array& array) {
  const auto allows = [](const Axis& axis, int64_t size) {
    return axis.size.value_or(size) == size;
  };
  return array.dtype == port.dtype &&
         (!port.shape || std::ranges::equal(*port.shape, array.dims, allows));
}

}  // namespace

std::vector<Port> read_inputs(const OrtSession* session) {
  std::vector<Port> ports = read_ports(session, ort().SessionGetInputCount,
                                       ort().SessionGetInputName, ort().SessionGetInputTypeInfo);
  for (Port& port : read_ports(session, ort().SessionGetOverridableInitializerCount,
                               ort().SessionGetOverridableInitializerName,
                               ort().SessionGetOverridableInitializerTypeInfo)) {
    port.has_default = true;
    ports.push_back(std::move(port));
  }
  return ports;
}

std::vector<Port> read_outputs(const OrtSession* session) {
  return read_ports(session, ort().SessionGetOutputCount, ort().SessionGetOutputName,
                    ort().SessionGetOutputTypeInfo);
}

std::string to_string(const Port& port) { return printable(port.name) + ": " + type_text(port); }

std::string to_string(std::span<const Port> ports) {
  constexpr size_t kMostListed = 8;
  std::vector<std::string> texts;
  for (const Port& port : ports.first(std::min(ports.size(), kMostListed))) {
    texts.push_back(to_string(port));
  }
  if (ports.size() > kMostListed) texts.push_back(formatted("{} more", ports.size() - kMostListed));
  return formatted("({})", join(texts, ", "));
}

size_t position_of(std::span<const Port> ports, std::string_view name, std::string_view role) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  if (found != ports.end()) return found - ports.begin();
  std::vector<std::string> names;
  for (const Port& port : ports) names.push_back(port.name);
  fail("the model has no {} {}.{} Its {}s are {}", role, quote(name), suggest(name, names), role,
       to_string(ports));
}

void check_inputs(std::span<const Port> ports, std::span<const Value> values) {
  for (size_t i = 0; i < ports.size(); ++i) {
    const Port& port = ports[i];
    const Kind kind = values[i].kind();
    if (kind == Kind::Absent && !port.is_optional && !port.has_default) {
      fail("input {} is missing. The model takes {}", quote(port.name), to_string(ports));
    }
    if (kind != Kind::Tensor) continue;
    if (const Array array = values[i].array(); port.kind != kind || !fits(port, array)) {
      fail("input {} is {}{}, but the model expects {}", quote(port.name), name(array.dtype),
           onnxsmith::to_string(array.dims), type_text(port));
    }
  }
}

std::optional<std::string> find_size_conflict(std::span<const Port> ports,
                                              std::span<const Value> values) {
  std::map<std::string_view, std::pair<int64_t, std::string_view>> seen;
  for (size_t i = 0; i < ports.size(); ++i) {
    if (!ports[i].shape || values[i].kind() != Kind::Tensor) continue;
    const std::span<const int64_t> dims = values[i].array().dims;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      const std::string& name = ports[i].shape->at(axis).name;
      if (name.empty()) continue;
      const auto [size, input] = seen.try_emplace(name, dims[axis], ports[i].name).first->second;
      if (size == dims[axis]) continue;
      return formatted("the axis {} is {} in input {} but {} in input {}. The model takes {}",
                       quote(name), size, quote(input), dims[axis], quote(ports[i].name),
                       to_string(ports));
    }
  }
  return std::nullopt;
}

}  // namespace onnxsmith::run
