// The copy of a model that we run. What only our runtime needs goes here, never in the user's file.
#pragma once

#include <memory>
#include <string_view>

#include "ir/model.h"
#include "run/session.h"

namespace onnxsmith::verify {

/// A legalized copy of an inferred model, with the same inputs and outputs. What was the value with
/// some id is `copy->value(id).current()`. TensorRT's plugins are written out.
///
/// For the CPU, each float16 or bfloat16 node computes in float32 between Casts. Left to itself,
/// ONNX Runtime rounds only at the ends of a chain of such nodes, which hides overflow, and lacks
/// most bfloat16 kernels. Float64 nodes that have no kernel compute in float32 too.
std::unique_ptr<ir::Model> runnable_copy(const ir::Model& model, std::string_view provider = "cpu");

/// For `Tolerance::precision`: the coarsest float type in which the runnable copy computes.
DType precision(const ir::Model& model);

/// How verification runs a model: as it is written, without ONNX Runtime's own rewrites.
run::SessionOptions plain_session(std::string_view provider = "cpu");

}  // namespace onnxsmith::verify
