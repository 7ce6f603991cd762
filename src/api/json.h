// Results as one JSON object each, valid whatever text the model holds. A number that is not finite
// becomes null.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "api/optimize.h"
#include "api/run.h"
#include "api/verify.h"

namespace onnxsmith::api {

std::string to_json(const Result& result);
std::string to_json(const OptimizeResult& result);
std::string to_json(const VerifyResult& result);
std::string to_json(const RunResult& result);
std::string to_json(std::span<const RuleInfo> rules);
/// An empty result with the key "error".
std::string error_json(std::string_view message);

}  // namespace onnxsmith::api
