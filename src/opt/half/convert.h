#pragma once

#include <cstdint>
#include <memory>

#include "opt/half/plan.h"

namespace onnxsmith::opt::half {

struct Converted {
  std::unique_ptr<ir::Model> model;
  /// How many Cast nodes were added.
  int64_t casts = 0;
};

/// A copy of `model` in which the plan's nodes compute in float16. The inputs and outputs of every
/// graph keep their types, and weights become recipes over the float32 ones.
Converted convert(const ir::Model& model, const Plan& plan);

}  // namespace onnxsmith::opt::half
