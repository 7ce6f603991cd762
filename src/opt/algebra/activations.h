#pragma once

#include <optional>
#include <string_view>

#include "opt/algebra/families.h"

namespace onnxsmith::opt::algebra {

struct WrittenGelu {
  Value* x = nullptr;
  /// "none" or "tanh"
  std::string_view approximate;
  /// False if it has GELU's form with other numbers.
  bool has_right_constants = false;
};
/// The GELU whose last step is `node`.
std::optional<WrittenGelu> as_gelu(const Node& node);

}  // namespace onnxsmith::opt::algebra
