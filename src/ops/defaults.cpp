#include "ops/defaults.h"

#include <onnx/defs/schema.h>

#include "ops/libonnx.h"
#include "ops/schema.h"

namespace onnxsmith::ops {

std::optional<ir::AttributeValue> schema_default(ir::Op op, int opset, std::string_view name) {
  if (!has_attribute(op, opset, name)) return std::nullopt;
  const onnx::AttributeProto& fallback =
      find_schema(op, opset)->attributes().at(std::string(name)).default_value;
  if (fallback.has_i()) return fallback.i();
  if (fallback.has_f()) return fallback.f();
  if (fallback.has_s()) return fallback.s();
  return std::nullopt;
}

std::optional<ir::AttributeValue> attribute_or_default(const ir::Node& node,
                                                       std::string_view name) {
  if (const ir::Attribute* given = node.attributes.find(name)) return given->value;
  return schema_default(node.op(), node.opset(), name);
}

}  // namespace onnxsmith::ops
