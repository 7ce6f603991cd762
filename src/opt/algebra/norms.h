#pragma once

#include <optional>

#include "opt/algebra/families.h"

namespace onnxsmith::opt::algebra {

/// (x - mean) / sqrt(variance + epsilon), or without centring x / sqrt(mean square + epsilon).
struct WrittenNorm {
  Value* x = nullptr;
  Ints axes;
  double epsilon = 0;
  bool centred = false;
};
/// The normalization whose last step is `node`.
std::optional<WrittenNorm> as_norm(const Node& node);

}  // namespace onnxsmith::opt::algebra
