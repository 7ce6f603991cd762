// Verification, as the operations of this layer share it. Models are inferred.
#pragma once

#include <string>
#include <vector>

#include "api/check_options.h"
#include "api/result.h"
#include "ir/model.h"
#include "verify/bisect.h"

namespace onnxsmith::api {

/// Throws for a tolerance or a provider that cannot be used, so that long work fails before it
/// starts.
void validate(const CheckOptions& options);

/// Runs both on generated inputs and the user's, and sets `verified`, `max_error` and `warnings`.
/// Gives how they differ, or nothing.
std::string compare_models(const ir::Model& reference, const ir::Model& candidate,
                           const CheckOptions& options, Result& result);

/// Optimizes a copy of `source` and compares the two in the same way, leaving out, with a warning,
/// each rewrite that makes them differ. Throws `Mismatch` if they differ without any. Where
/// `source` was made from an `original`, the comparison is with that.
verify::Optimized optimize_verified(const ir::Model& source,
                                    const std::vector<rewrite::Rule>& rules,
                                    const CheckOptions& options, Result& result,
                                    bool keep_refusals = false,
                                    const ir::Model* original = nullptr);

/// Adds the warning "not verified: `reason`", or throws it as `Mismatch` if verification is
/// required.
void note_unverified(const std::string& reason, const CheckOptions& options, Result& result);

}  // namespace onnxsmith::api
