// The inputs on which a model is timed.
#pragma once

#include <string>
#include <vector>

#include "api/check_options.h"
#include "ir/model.h"
#include "run/session.h"

namespace onnxsmith::api {

/// The given inputs, and generated ones on which `session` runs. A dynamic axis that nothing sets
/// is 1 if the model runs so; `warnings` tells of it. The model is inferred.
std::vector<NamedTensor> find_bench_inputs(const ir::Model& model, const run::Session& session,
                                           const RunOptions& options,
                                           std::vector<std::string>& warnings);

/// Adds a value for each overridable initializer that has none: floats near its own, and other
/// types unchanged, as those are sizes and indices.
void override_initializers(const ir::Graph& graph, uint64_t seed, std::vector<NamedTensor>& inputs);

}  // namespace onnxsmith::api
