#pragma once

#include "ir/model.h"

namespace onnxsmith::emit {

/// Replaces each composite node by standard operators of the model's opset. Throws `Unsupported`,
/// naming the node and its origin, where there is no exact form.
void legalize(ir::Model& model);

}  // namespace onnxsmith::emit
