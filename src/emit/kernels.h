#pragma once

#include "base/dtype.h"
#include "ir/op.h"

namespace onnxsmith::emit {

/// Whether ONNX Runtime lacks a CPU kernel, or has a wrong one, for a type that the schema allows.
/// `dtype` is that of the operator's data: Where's second input, and the first of all others. True
/// of float16 and bfloat16 only where no float type has a kernel: a half-precision model gets no
/// casts for the CPU's sake.
bool lacks_kernel(ir::Op op, int opset, DType dtype);

}  // namespace onnxsmith::emit
