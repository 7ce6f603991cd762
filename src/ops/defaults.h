#pragma once

#include <optional>
#include <string_view>

#include "ir/graph.h"

namespace onnxsmith::ops {

/// The number or text that the schema gives in place of an attribute that is left out.
std::optional<ir::AttributeValue> schema_default(ir::Op op, int opset, std::string_view name);
/// The node's attribute, or else its `schema_default`.
std::optional<ir::AttributeValue> attribute_or_default(const ir::Node& node, std::string_view name);

}  // namespace onnxsmith::ops
