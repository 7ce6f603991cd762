#pragma once

#include "ir/graph.h"

namespace onnxsmith::opt::attention {

/// Whether an Attention hides the keys that are far from a query's position. A window of size 0
/// is one too.
inline bool has_window(const ir::Node& node) {
  return node.attributes.integer("left_window_size", -1) >= 0 ||
         node.attributes.integer("right_window_size", -1) >= 0;
}

}  // namespace onnxsmith::opt::attention
