// What a plan costs on a CPU, in float32 multiply-adds of a large product. It counts the layers and
// the conversions between them. Nothing is timed, so the same input gives the same file.
#pragma once

#include "quant/calibration.h"

namespace onnxsmith::quant {

/// For the forms that round only weights, it is the size of those in bytes.
double layer_cost(const Calibration& calibration, size_t layer, Form form, Mode mode);

double plan_cost(const Calibration& calibration, const Plan& plan, Mode mode);

/// Puts back into float each layer that costs more than it saves.
Plan without_losses(const Calibration& calibration, Plan plan, Mode mode);

}  // namespace onnxsmith::quant
