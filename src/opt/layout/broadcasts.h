#pragma once

#include <cstdint>

#include "opt/layout/families.h"

namespace onnxsmith::opt::layout {

/// The shape with leading 1s up to `rank`, as broadcasting reads it.
Shape with_rank(Shape shape, int64_t rank);

/// Whether the node is pointwise, and so may run before or after any change of layout.
bool is_elementwise(const Node& node);

}  // namespace onnxsmith::opt::layout
