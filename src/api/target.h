// What a target means for verification and for the result.
#pragma once

#include "api/check_options.h"
#include "api/result.h"
#include "ir/model.h"
#include "opt/targets/target.h"

namespace onnxsmith::api {

/// `asked`, or else the one that suits the target and is nearest to `otherwise`.
int choose_opset(const opt::Target& target, std::optional<int> asked, int otherwise);

/// With the tolerance that the target's rewrites need.
CheckOptions check_options_for(const opt::Target& target, CheckOptions options);

/// The last step before writing. Throws for what would not load, and warns of what it assumes.
void hold_to_target(const opt::Target& target, ir::Model& model, Result& result);

}  // namespace onnxsmith::api
