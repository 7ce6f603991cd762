// Dynamic quantization: an input's scale follows from its own extremes, in each run.
#pragma once

#include "aten/call.h"

namespace onnxsmith::aten {

/// x @ weight^T + bias, in integers if `weight` is a dequantized constant. `reduce_range` leaves
/// the input 7 bits. The bias may be null.
Value* dynamic_linear(Builder& b, Value* x, Value* weight, Value* bias, bool reduce_range);

}  // namespace onnxsmith::aten
