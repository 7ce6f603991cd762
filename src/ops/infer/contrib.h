#pragma once

#include "ops/infer/inference.h"

namespace onnxsmith::ops {

/// Infers one of ONNX Runtime's fused operators. False for any other node.
bool infer_contrib(Inference& in);

}  // namespace onnxsmith::ops
