// Between this layer's options and results, and the verifier's.
#pragma once

#include "api/check_options.h"
#include "api/result.h"
#include "verify/verifier.h"

namespace onnxsmith::api {

verify::SampleOptions sample_options(const RunOptions& options);
verify::SubjectOptions subject_options(const RunOptions& options);
verify::VerifierOptions verifier_options(const CheckOptions& options);

/// Sets `verified`, `max_error` and `warnings`.
void record(const verify::Verdict& verdict, const CheckOptions& options, Result& result);

}  // namespace onnxsmith::api
