// What a runtime is told of the types of inner tensors: a file's `value_info`.
#pragma once

#include "ir/graph.h"

namespace onnxsmith::verify {

bool declares_inner_types(const ir::Graph& graph);

/// Leaves only what the source declared for unknown operators. Runtimes choose kernels by these
/// types, and ONNX Runtime then takes a SkipLayerNormalization that slows a BERT by 7% on a CPU.
void forget_inner_types(ir::Graph& graph);

/// Leaves those that the source declared.
void forget_undeclared_types(ir::Graph& graph);

}  // namespace onnxsmith::verify
