#pragma once

#include <span>

#include "api/inputs.h"

namespace onnxsmith::api::editing {

/// Rewrites the constants in which an exporter baked the old sizes of freed axes: the targets of
/// Reshape, Expand and Resize, the ends of Slice, and operands with a row for each batch item. It
/// infers the model as it goes. Throws `Unsupported`, naming the node, where a size cannot follow.
///
/// A constant does not say where its numbers came from, so this is a reading of the graph that
/// only a comparison confirms.
void follow_freed_axes(ir::Model& model, std::span<const FreedAxis> freed);

/// Throws `Unsupported`, naming the first node that cannot run once `sizes` are bound.
void probe_sizes(const ir::Model& model, std::span<const sym::Binding> sizes);

}  // namespace onnxsmith::api::editing
