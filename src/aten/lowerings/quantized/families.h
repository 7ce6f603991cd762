#pragma once

#include "aten/registry.h"

namespace onnxsmith::aten {

/// The "quantized_decomposed" operators, which take and give plain integers, and fake quantization.
void register_quantizers(Registry& registry);
void register_dynamic_quantization(Registry& registry);

}  // namespace onnxsmith::aten
