#pragma once

#include <cstddef>

#include "base/dtype.h"

namespace onnxsmith::tensor {

/// Converts `count` elements between arithmetic types. Floats round to nearest even. Towards an
/// integer, a float truncates and saturates, NaN gives 0, and another integer wraps.
void convert(DType from, const std::byte* in, DType to, std::byte* out, size_t count);

}  // namespace onnxsmith::tensor
