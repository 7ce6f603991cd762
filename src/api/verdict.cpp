#include "api/verdict.h"

#include "api/check.h"

namespace onnxsmith::api {

verify::SampleOptions sample_options(const RunOptions& options) {
  return {.given = options.inputs, .sizes = options.symbolic_dims, .seed = options.seed};
}

verify::SubjectOptions subject_options(const RunOptions& options) {
  return {.provider = options.provider,
          .seed = options.seed,
          .custom_libraries = options.custom_libraries};
}

verify::VerifierOptions verifier_options(const CheckOptions& options) {
  return {.samples = sample_options(options),
          .tolerance = options.tolerance,
          .provider = options.provider,
          .custom_libraries = options.custom_libraries};
}

void record(const verify::Verdict& verdict, const CheckOptions& options, Result& result) {
  result.warnings.insert(result.warnings.end(), verdict.warnings.begin(), verdict.warnings.end());
  if (!verdict.unverified.empty()) {
    note_unverified(verdict.unverified, options, result);
    return;
  }
  result.verified = verdict.comparison.matches;
  result.max_error = verdict.comparison.max_error;
  result.output_errors = verdict.comparison.errors;
}

}  // namespace onnxsmith::api
