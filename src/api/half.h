#pragma once

#include <memory>

#include "api/check_options.h"
#include "api/result.h"
#include "ir/model.h"
#include "opt/targets/target.h"

namespace onnxsmith::api {

/// A copy of the legalized `model` that computes in float16. If `verify`, it is compared with
/// `model`, whose own verdict `result` holds on entry.
std::unique_ptr<ir::Model> to_half(const ir::Model& model, const opt::Target& target, bool verify,
                                   const CheckOptions& options, Result& result);

}  // namespace onnxsmith::api
