// The masks of a block as one tensor, which is all that a fused operator takes.
#pragma once

#include <string_view>

#include "opt/attention/block.h"

namespace onnxsmith::opt::attention {

/// Turns a lone mask that hides just the later keys into `causal`, and makes each fill a number
/// that has the same effect when it is added. Gives the reason where there is none.
std::string_view settle_masks(Block& block);

/// Of rank 4: a bool tensor whose true attends, or an addend. Null if there are no masks.
Value* combined_mask(Builder& b, const Block& block);

}  // namespace onnxsmith::opt::attention
