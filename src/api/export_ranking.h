// Where scores nearly tie, rounding decides their order, and all that follows differs although the
// file is right. A detector that picks its best 300 proposals does that on most images.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "api/oracle.h"
#include "aten/lower.h"
#include "verify/compare.h"
#include "verify/subject.h"

namespace onnxsmith::api {

struct RankingCheck {
  verify::Comparison comparison;
  /// For the user: where the order differs.
  std::string summary;
};

/// Runs `candidate`, a rewritten clone of the lowered model, with PyTorch's indices in place of
/// those of each TopK, ArgMax and ArgMin, and compares it with the sample's outputs. Gives nothing
/// unless some indices differ, only among scores within the tolerance, and the outputs then match.
std::optional<RankingCheck> compare_with_same_ranking(const aten::Lowered& lowered,
                                                      const ir::Model& candidate, Oracle& oracle,
                                                      size_t trial, const verify::Sample& sample,
                                                      const verify::SubjectOptions& options,
                                                      const verify::Tolerance& tolerance);

}  // namespace onnxsmith::api
