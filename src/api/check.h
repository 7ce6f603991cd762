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
/// The same where verification may be turned off.
void validate(const CheckOptions& options, bool verifies);

/// Optimizes a copy of `source`, runs both on generated inputs and the user's, and sets `verified`,
/// `max_error` and `warnings`. Each rewrite that makes them differ is left out, with a warning.
/// Throws `Mismatch` if they differ without any. Where `source` was made from an `original`, the
/// comparison is with that.
verify::Optimized optimize_verified(const ir::Model& source,
                                    const std::vector<rewrite::Rule>& rules,
                                    const CheckOptions& options, Result& result,
                                    bool keep_refusals = false,
                                    const ir::Model* original = nullptr);

/// Adds the warning "not verified: `reason`", or throws it as `Mismatch` if verification is
/// required.
void note_unverified(const std::string& reason, const CheckOptions& options, Result& result);

}  // namespace onnxsmith::api
