#pragma once

#include <span>
#include <vector>

#include "ir/model.h"
#include "run/session.h"

namespace onnxsmith::quant {

/// Loads a model as a user would: with ONNX Runtime's own optimizations, which choose its integer
/// kernels, and without the shapes that we inferred.
run::Session deploy(const ir::Model& model, const run::SessionOptions& options);

/// Makes these values the only outputs, in order.
void expose(ir::Model& model, std::span<ir::Value* const> values);

}  // namespace onnxsmith::quant
