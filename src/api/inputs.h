// Changes to a model's inputs that a user asks for. The model is read but not yet inferred.
#pragma once

#include <span>
#include <string>

#include "ir/model.h"

namespace onnxsmith::api {

/// Makes an overridable initializer a constant, and no longer an input.
void freeze(ir::Value& input);

/// Gives dynamic axes the sizes or names in `texts`, such as "x:1,3,224,224" or "batch=1". An axis
/// changes in every input that has it. Throws for what does not fit the model.
void fix_shapes(ir::Model& model, std::span<const std::string> texts);

/// Replaces symbols in the inputs' shapes, and in their declarations.
void bind_sizes(ir::Model& model, std::span<const sym::Binding> bindings);

/// After inference: declares the outputs' sizes that have become known or were renamed.
void declare_output_sizes(ir::Model& model);

}  // namespace onnxsmith::api
