// In Reshape's target, a computed size that turns out to be 0 copies the input's size instead. So
// inference cannot tell the shape of Reshape(x, [0, -1, length, 64]), and no view follows it.
#pragma once

#include "opt/vocabulary.h"

namespace onnxsmith::opt::attention {

/// Gives such a Reshape inside an attention block the shape that it has whenever it is not empty.
/// Makes a Shape inside a block read the model's inputs.
Outcome settle_sizes(Builder& b, Node& node);

}  // namespace onnxsmith::opt::attention
