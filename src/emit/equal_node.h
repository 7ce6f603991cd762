#pragma once

#include <cstddef>

#include "ir/graph.h"

namespace onnxsmith::emit {

/// A deterministic node other than `anchor` that has this operator, these inputs and attributes,
/// and this many outputs, none left out. `anchor` sees its outputs, or it comes later in the same
/// graph.
ir::Node* find_equal_node(const ir::Node& anchor, ir::Op op, const ir::Values& inputs,
                          const ir::Attributes& attributes, size_t outputs);

/// A node that computes the same as `node`, and whose outputs `node` sees.
ir::Node* find_earlier_equal_node(const ir::Node& node);

}  // namespace onnxsmith::emit
