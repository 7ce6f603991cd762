// A size in Reshape's target that turns out to be 0 copies the input's size instead, so inference
// cannot tell the shape of Reshape(x, [-1, length, 64]). A whole chain can still be known: follow
// it once with every size positive, and once for each choice of sizes that are 0.
#pragma once

#include <optional>

#include "opt/layout/rearrangement.h"

namespace onnxsmith::opt::layout {

struct TracedChain {
  /// What the chain does while no size is 0.
  Rearrangement rearrangement;
  /// Whether it otherwise gives that same shape, or fails.
  bool holds_when_empty = false;
};

/// The Reshapes and Transposes that end in `last`, if inference lost track of a shape among them.
std::optional<TracedChain> traced_chain(const Node& last);

}  // namespace onnxsmith::opt::layout
