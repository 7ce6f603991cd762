// The reports of export, optimize and verify.
#pragma once

#include <map>
#include <string>

#include "api/optimize.h"
#include "api/report.h"
#include "api/verify.h"
#include "verify/bisect.h"

namespace onnxsmith::api {

/// Sets `rules`, `undone` and `refusals`.
void record_rules(const verify::Optimized& optimized, OptimizeResult& result);

/// Of a model that was rewritten into `model`, with its profile on `inputs`.
Report rewrite_report(std::string title, const OptimizeResult& result, const ir::Model& model,
                      const RunOptions& inputs);

/// `model` is the one that was checked.
Report verify_report(const VerifyResult& result, const ir::Model& reference,
                     const ir::Model& model);

/// The name of a path's file, for a title.
std::string file_name(const std::string& path);

}  // namespace onnxsmith::api
