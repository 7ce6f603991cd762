// Smoothing that costs nothing at run time. Where convolutions write a set of tensors, only layers
// read them, and all between commutes with a positive factor for each channel, the writers take
// the factor out and the readers put it back.
#pragma once

#include <span>
#include <vector>

#include "quant/smoothing.h"

namespace onnxsmith::quant {

/// Changes weights and biases, and the model's results only by rounding. The layers are stale
/// afterwards. Says for each whether its input is in such a set.
std::vector<bool> equalize(ir::Model& model, std::span<const Layer> layers,
                           std::span<const Halves> inputs, const Style& style);

}  // namespace onnxsmith::quant
