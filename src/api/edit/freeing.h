#pragma once

#include <memory>
#include <span>

#include "api/inputs.h"

namespace onnxsmith::api::editing {

/// An inferred copy without the constants in which an exporter baked the old sizes of freed axes:
/// the targets of Reshape, Expand and Resize, the ends of Slice, and operands with a row for each
/// batch item. Throws, naming the node, where a size cannot follow.
///
/// A constant does not say where its numbers came from, so this is a reading of the graph that
/// only a comparison confirms.
std::unique_ptr<ir::Model> follow_freed_axes(const ir::Model& model,
                                             std::span<const FreedAxis> freed);

/// A size at which the axis has to work, other than its old one.
int64_t other_size(const FreedAxis& axis);

}  // namespace onnxsmith::api::editing
