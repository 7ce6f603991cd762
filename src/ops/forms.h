// Whether a node is written as the schema of its opset demands.
#pragma once

#include <memory>
#include <string>

#include "ir/model.h"

namespace onnxsmith::ops {

/// Throws if a standard node lacks an input or output that it needs, or has too many. Rules and
/// lowerings rely on that, so every model from outside goes through here.
void check_arity(const ir::Model& model);

/// What `check_arity` would find in one node; empty if nothing.
std::string find_arity_fault(const ir::Node& node);

/// The value in the type that the operator gives that attribute: 1 for a float becomes 1.0. Throws
/// if there is no such attribute, or no such conversion.
ir::AttributeValue conform_attribute(ir::Op op, int opset, const std::string& name,
                                     ir::AttributeValue value);

/// What the node's opset does not allow in it: the operator, an input or output, an attribute or a
/// type. Empty if it allows all.
std::string find_violation(const ir::Node& node);

/// Whether the attribute says what would hold without it.
bool is_default(ir::Op op, int opset, const ir::Attribute& attribute);

/// A model whose one function is ONNX's definition of the node in simpler operators of its opset.
/// Null if there is none.
std::unique_ptr<ir::Model> standard_definition(const ir::Node& node);

}  // namespace onnxsmith::ops
