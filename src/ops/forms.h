// Whether a node is written as the schema of its opset demands.
#pragma once

#include <memory>
#include <string>

#include "ir/model.h"

namespace onnxsmith::ops {

/// Throws if a standard node lacks an input or output that it needs, or has too many. Rules and
/// lowerings rely on that, so every model from outside goes through here.
void check_arity(const ir::Model& model);

/// What the node's opset does not allow in it: the operator, an input or output, an attribute or a
/// type. Empty if it allows all.
std::string find_violation(const ir::Node& node);

/// Whether the attribute says what would hold without it.
bool is_default(ir::Op op, int opset, const ir::Attribute& attribute);

/// A model whose one function is ONNX's definition of the node in simpler operators of its opset.
/// Null if there is none.
std::unique_ptr<ir::Model> standard_definition(const ir::Node& node);

}  // namespace onnxsmith::ops
