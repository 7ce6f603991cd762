#include "api/check.h"

#include <cmath>

#include "api/verdict.h"
#include "base/error.h"
#include "run/session.h"

namespace onnxsmith::api {

void validate(const CheckOptions& options) {
  for (const auto& [name, value] :
       {std::pair("rtol", options.tolerance.rtol), std::pair("atol", options.tolerance.atol)}) {
    if (value && (!std::isfinite(*value) || *value < 0))
      fail("{} is {}, but must be finite and not negative", name, *value);
  }
  run::check_provider(options.provider);
}

void validate(const CheckOptions& options, bool verifies) {
  if (verifies) {
    validate(options);
  } else if (options.require_verified) {
    fail("verification cannot be both required and turned off");
  }
}

verify::Optimized optimize_verified(const ir::Model& source,
                                    const std::vector<rewrite::Rule>& rules,
                                    const CheckOptions& options, Result& result, bool keep_refusals,
                                    const ir::Model* original) {
  verify::Verifier verifier(original != nullptr ? *original : source, verifier_options(options));
  verifier.prepare();
  verify::Verdict verdict;
  const auto check = [&](const ir::Model& candidate) {
    return (verdict = verifier.check(candidate)).comparison;
  };
  verify::Optimized optimized = verify::optimize_checked(source, rules, check, keep_refusals);
  if (!optimized.comparison.matches) {
    throw Mismatch(
        "the result differs from the original even without any rewrite, so nothing was written: " +
        optimized.comparison.difference);
  }
  for (const verify::Undone& undone : optimized.undone) result.warnings.push_back(undone.message);
  record(verdict, options, result);
  return optimized;
}

void note_unverified(const std::string& reason, const CheckOptions& options, Result& result) {
  const std::string message = "not verified: " + reason;
  if (options.require_verified) throw Mismatch(message);
  result.warnings.push_back(message);
}

}  // namespace onnxsmith::api
