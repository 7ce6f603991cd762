// What a target means for the opset and for the result.
#pragma once

#include "api/result.h"
#include "ir/model.h"
#include "opt/targets/target.h"

namespace onnxsmith::api {

/// `asked`, or else the one that suits the target and is nearest to `otherwise`.
int choose_opset(const opt::Target& target, std::optional<int> asked, int otherwise);

/// The last step before writing. Throws for what would not load, and warns of what it assumes.
void hold_to_target(const opt::Target& target, ir::Model& model, Result& result);

}  // namespace onnxsmith::api
