#pragma once

#include "ir/model.h"

namespace onnxsmith::aten {

/// Brings each layer with a quantized weight into the form that runtimes execute in integers: the
/// DequantizeLinear of its weight and input right before it, and an int32 bias if its result is
/// quantized. What it replaces stays in the graph, dead.
void finish_quantized_layers(ir::Model& model);

}  // namespace onnxsmith::aten
