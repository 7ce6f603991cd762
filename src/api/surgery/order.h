// Keeps a graph in topological order while its edges change.
#pragma once

#include "ir/graph.h"

namespace onnxsmith::api::surgery {

/// Throws if `value` belongs to a subgraph that `reader` is not in.
void check_scope(const ir::Value& value, const ir::Node& reader);

/// Moves the nodes that compute `value` in front of `reader`, if they are not there yet. False, and
/// nothing moves, if they need the reader's result.
[[nodiscard]] bool make_visible(const ir::Value& value, ir::Node& reader);

}  // namespace onnxsmith::api::surgery
