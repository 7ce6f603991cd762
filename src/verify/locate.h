#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "ir/model.h"
#include "verify/compare.h"
#include "verify/subject.h"

namespace onnxsmith::verify {

/// About how many elements one run may keep.
inline constexpr double kMostElements = 1 << 26;
double estimate_elements(const ir::Value& value);

/// A copy whose only outputs are the main graph's outputs or tensors of these names. Throws for a
/// name that is neither.
std::unique_ptr<ir::Model> with_outputs(const ir::Model& model, std::span<const std::string> names);

/// A tensor that differs between two models.
struct Culprit {
  std::string tensor;
  /// The candidate's node that gives it.
  std::string node;
  std::string difference;
};

struct Side {
  const ir::Model& model;
  SubjectOptions options;
};

/// The first, in the reference's order, of the tensors that have the same name in both main graphs.
std::optional<Culprit> locate(const Side& reference, const Side& candidate, const Sample& sample,
                              const Tolerance& tolerance);

}  // namespace onnxsmith::verify
