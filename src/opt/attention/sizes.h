// In Reshape's target, a computed size that turns out to be 0 copies the input's size instead. So
// inference cannot tell the shape of Reshape(x, [0, -1, length, 64]), and no view follows it.
#pragma once

#include "opt/vocabulary.h"

namespace onnxsmith::opt::attention {

/// Gives such a Reshape inside an attention block the shape that it has whenever it is not empty.
Outcome settle_sizes(Builder& b, Node& reshape);

}  // namespace onnxsmith::opt::attention
