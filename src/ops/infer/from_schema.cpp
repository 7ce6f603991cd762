// Inference by libonnx, for operators that have no rule here. It passes symbolic sizes through as
// names, and computes only with constant ones.
#include <onnx/defs/attr_proto_util.h>
#include <onnx/defs/schema.h>
#include <onnx/shape_inference/implementation.h>

#include <charconv>

#include "ops/infer/inference.h"
#include "ops/libonnx.h"

namespace onnxsmith::ops {
namespace {

/// Attributes and inputs up to this size are shown to libonnx.
constexpr uint64_t kLargestShownTensor = 1 << 16;

const onnx::OpSchema* schema_of(const ir::Node& node) {
  if (!node.is(Op::Other)) return find_schema(node.op(), node.opset());
  if (!node.domain.starts_with("ai.onnx.")) return nullptr;
  for (const ir::OpsetImport& import : node.graph().model().opset_imports) {
    if (import.domain != node.domain) continue;
    return onnx::OpSchemaRegistry::Schema(node.op_type, static_cast<int>(import.version),
                                          node.domain);
  }
  return nullptr;
}

bool write(const Tensor& tensor, onnx::TensorProto& proto) {
  if (tensor.byte_size() > kLargestShownTensor) return false;
  proto.set_data_type(static_cast<int>(code(tensor.dtype())));
  for (const int64_t dim : tensor.dims()) proto.add_dims(dim);
  if (tensor.dtype() == DType::String) {
    for (const std::string& text : tensor.to_strings()) proto.add_string_data(text);
    return true;
  }
  std::string& raw = *proto.mutable_raw_data();
  raw.resize(tensor.byte_size());
  tensor.read(0, std::as_writable_bytes(std::span(raw)));
  return true;
}

bool write(const ir::Attribute& attribute, onnx::AttributeProto& proto) {
  using Proto = onnx::AttributeProto;
  const ir::AttributeValue& value = attribute.value;
  if (const auto* opaque = std::get_if<ir::OpaqueAttribute>(&value)) {
    if (!proto.ParseFromString(opaque->proto) || proto.has_ref_attr_name()) return false;
  } else if (const auto* integer = std::get_if<int64_t>(&value)) {
    proto = onnx::MakeAttribute("", *integer);
  } else if (const auto* real = std::get_if<float>(&value)) {
    proto = onnx::MakeAttribute("", *real);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    proto = onnx::MakeAttribute("", *text);
  } else if (const auto* integers = std::get_if<Ints>(&value)) {
    proto = onnx::MakeAttribute("", *integers);
  } else if (const auto* reals = std::get_if<std::vector<float>>(&value)) {
    proto = onnx::MakeAttribute("", *reals);
  } else if (const auto* texts = std::get_if<std::vector<std::string>>(&value)) {
    proto = onnx::MakeAttribute("", *texts);
  } else {
    const auto* tensor = std::get_if<Tensor>(&value);
    proto.set_type(Proto::TENSOR);
    if (tensor == nullptr || !write(*tensor, *proto.mutable_t())) return false;
  }
  proto.set_name(attribute.name);
  return true;
}

/// A symbolic size is named by its index in `sizes`.
onnx::TypeProto to_proto(const Type& type, Shape& sizes) {
  onnx::TypeProto proto;
  auto& tensor = *proto.mutable_tensor_type();
  tensor.set_elem_type(static_cast<int>(code(type.dtype)));
  if (!type.shape) return proto;
  auto& shape = *tensor.mutable_shape();
  for (const Expr& dim : *type.shape) {
    if (dim.is_constant()) {
      shape.add_dim()->set_dim_value(*dim.constant());
      continue;
    }
    shape.add_dim()->set_dim_param(std::to_string(sizes.size()));
    sizes.push_back(dim);
  }
  return proto;
}

Type from_proto(const onnx::TypeProto& proto, const Shape& sizes) {
  if (proto.has_sequence_type()) {
    return container_of(Type::Kind::Sequence, from_proto(proto.sequence_type().elem_type(), sizes));
  }
  if (proto.has_optional_type()) {
    return container_of(Type::Kind::Optional, from_proto(proto.optional_type().elem_type(), sizes));
  }
  if (!proto.has_tensor_type()) return {};
  const int code = proto.tensor_type().elem_type();
  Type type = Type::tensor(code == 0 ? DType::Unknown : dtype_from_code(code));
  if (!proto.tensor_type().has_shape()) return type;
  type.shape.emplace();
  for (const auto& dim : proto.tensor_type().shape().dim()) {
    const std::string& name = dim.dim_param();
    size_t index = sizes.size();
    std::from_chars(name.data(), name.data() + name.size(), index);
    type.shape->push_back(dim.has_dim_value()    ? Expr(dim.dim_value())
                          : index < sizes.size() ? sizes[index]
                                                 : Expr::unknown());
  }
  return type;
}

}  // namespace

void infer_from_schema(Inference& in) {
  const onnx::OpSchema* schema = schema_of(in.node);
  if (schema == nullptr || !schema->has_type_and_shape_inference_function()) return;
  onnx::NodeProto node;
  node.set_op_type(schema->Name());
  for (const ir::Attribute& attribute : in.attributes) {
    if (!write(attribute, *node.add_attribute())) return;
  }
  for (size_t i = 0; i < in.node.outputs().size(); ++i) node.add_output("y" + std::to_string(i));

  const size_t count = in.node.inputs().size();
  Shape sizes;
  std::vector<onnx::TypeProto> types(count);
  std::vector<onnx::TensorProto> tensors(count);
  std::unordered_map<std::string, onnx::TypeProto*> type_by_name;
  std::unordered_map<std::string, const onnx::TensorProto*> tensor_by_name;
  for (size_t i = 0; i < count; ++i) {
    const std::string name = in.has(i) ? "x" + std::to_string(i) : "";
    node.add_input(name);
    if (!in.has(i)) continue;
    if (in.dtype(i) == DType::Unknown) return;
    type_by_name[name] = &(types[i] = to_proto(in.input(i).type, sizes));
    const auto tensor = constant_tensor(&in.input(i));
    if (tensor && write(*tensor, tensors[i])) tensor_by_name[name] = &tensors[i];
  }

  const onnx::ShapeInferenceOptions options;
  onnx::shape_inference::InferenceContextImpl context(node, type_by_name, tensor_by_name, {},
                                                      options);
  try {
    schema->Verify(node);
    schema->GetTypeAndShapeInferenceFunction()(context);
  } catch (const std::exception&) {
    // It also throws where it merely knows too little.
    return;
  }
  for (size_t i = 0; i < in.node.outputs().size(); ++i) {
    in.outputs[i].type = from_proto(*context.getOutputType(i), sizes);
  }
}

std::optional<std::string> referenced_attribute(const ir::Attribute& attribute) {
  const auto* opaque = std::get_if<ir::OpaqueAttribute>(&attribute.value);
  if (opaque == nullptr) return std::nullopt;
  onnx::AttributeProto proto;
  if (!proto.ParseFromString(opaque->proto) || proto.ref_attr_name().empty()) return std::nullopt;
  return proto.ref_attr_name();
}

}  // namespace onnxsmith::ops
