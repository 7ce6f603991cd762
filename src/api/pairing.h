#pragma once

#include <string>
#include <vector>

#include "api/check_options.h"
#include "ir/model.h"

namespace onnxsmith::api {

/// Edits two models, not yet inferred, until they take the same inputs and give their outputs in
/// the same order. Inputs and outputs pair by name, or else by position; what only one of them
/// fixes is fixed in both. Says so in `warnings`. Throws if their inputs do not pair.
///
/// Gives a difference in their outputs that no run can make up for, or nothing.
std::string pair_up(ir::Model& reference, ir::Model& other, RunOptions& options,
                    std::vector<std::string>& warnings);

}  // namespace onnxsmith::api
