#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/check_options.h"
#include "api/result.h"
#include "api/source.h"

namespace onnxsmith::api {

struct VerifyOptions {
  /// Outputs from elsewhere, for `check.inputs`. They may be only some, or inner tensors.
  std::optional<std::vector<NamedTensor>> expected;
  /// Where to write a page of HTML about the result.
  std::optional<std::string> report;
  CheckOptions check;
};

/// `path` and `nodes` are those of the model that is checked: the second, if there are two.
struct VerifyResult : Result {
  /// How the results differ; empty unless they do.
  std::string difference;
  /// The first tensor of the same name in both models that differs, the node that gives it, and how
  /// it differs. Empty if none was found.
  std::string first_tensor, first_node, first_difference;
};

/// Compares `reference` with one of: another model, the expected outputs, or itself on
/// `check.provider`. A difference is a result, not an error. If all inputs are given, no others are
/// tried.
VerifyResult verify_model(const Source& reference, const std::optional<Source>& other,
                          const VerifyOptions& options);

}  // namespace onnxsmith::api
