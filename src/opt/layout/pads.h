#pragma once

#include "opt/layout/families.h"

namespace onnxsmith::opt::layout {

/// Pads `x` by the widths in `pad`, and fills them as the Pad `node` does.
Value* pad_like(Builder& b, const Node& node, const ops::Pad& pad, Value* x);

}  // namespace onnxsmith::opt::layout
