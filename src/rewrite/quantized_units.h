// A runtime finds its integer kernels by the exact arrangement of nodes around QuantizeLinear and
// DequantizeLinear. The driver guards those here, so that no rule has to.
#pragma once

#include <vector>

#include "rewrite/patch.h"

namespace onnxsmith::rewrite {

/// Whether the patch absorbs a node of a quantized unit, or puts another between two of them. It
/// may respell such a node, or replace it by an equal value that is already there.
bool breaks_quantized_unit(const std::vector<Replacement>& patch, const Watermark& mark);

}  // namespace onnxsmith::rewrite
