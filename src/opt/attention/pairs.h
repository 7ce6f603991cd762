// Tables of angles often hold each one twice, once for each element of a pair.
#pragma once

#include <optional>

#include "opt/attention/view.h"

namespace onnxsmith::opt::attention {

/// The table with one element of each pair along its last axis, if both are known to be equal.
std::optional<View> one_of_each_pair(const View& table, bool interleaved);

}  // namespace onnxsmith::opt::attention
