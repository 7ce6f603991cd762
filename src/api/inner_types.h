// Whether a file has `value_info`.
#pragma once

#include "ir/graph.h"

namespace onnxsmith::api {

bool declares_inner_types(const ir::Graph& graph);

/// A file without `value_info` gets none. Runtimes choose kernels by it, and ONNX Runtime then
/// takes a SkipLayerNormalization that slows a BERT by 7% on a CPU.
void forget_inner_types(ir::Graph& graph);

}  // namespace onnxsmith::api
