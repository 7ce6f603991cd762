#pragma once

#include <string_view>

#include "api/quantize.h"
#include "opt/targets/target.h"

namespace onnxsmith::api {

/// Throws for a value that means nothing, and for options that contradict each other or the target.
quant::Options resolve(const QuantizeOptions& options, const opt::Target& target);

/// The lowest that has every operator that the search may write.
int lowest_opset(const quant::Options& options);

std::string_view name(quant::Ranges ranges);

}  // namespace onnxsmith::api
