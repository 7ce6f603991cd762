#pragma once

#include <optional>
#include <string_view>

#include "ir/graph.h"

namespace onnxsmith::ops {

/// The node's attribute, or else the number or text that its schema gives in place of it.
std::optional<ir::AttributeValue> attribute_or_default(const ir::Node& node, std::string_view name);

}  // namespace onnxsmith::ops
