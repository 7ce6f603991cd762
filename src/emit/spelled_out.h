// Operators that move or repeat elements, in plainer ones: for older opsets and for targets.
#pragma once

#include "emit/builder.h"

namespace onnxsmith::emit {

/// DepthToSpace or SpaceToDepth in either mode, as a Transpose between Reshapes.
Value* blocks_by_transpose(Builder& b, const ir::Node& node);
/// ConstantOfShape as Expand.
Value* fill_by_expand(Builder& b, const ir::Node& node);

}  // namespace onnxsmith::emit
