// The door to libonnx's schemas, for the few files of this layer that see protobuf.
#pragma once

#include "ir/op.h"

namespace onnx {
class OpSchema;
}

namespace onnxsmith::ops {

/// The operator's form in `opset`, deprecated or not; null if there is none.
const onnx::OpSchema* find_schema(ir::Op op, int opset);

}  // namespace onnxsmith::ops
