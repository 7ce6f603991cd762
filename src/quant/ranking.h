#pragma once

#include <span>
#include <vector>

#include "quant/samples.h"
#include "quant/writer.h"

namespace onnxsmith::quant {

/// The error that each layer causes when it alone is quantized; 0 where the plan keeps it in float.
/// It takes one session, and a run for each layer and sample. `work` is the cost of one run, and
/// decides how many of the samples are used.
std::vector<double> measure_layers(ModelWriter& writer, const Plan& plan, Ranges ranges,
                                   std::span<const Batch> samples, double work,
                                   const Options& options);

}  // namespace onnxsmith::quant
