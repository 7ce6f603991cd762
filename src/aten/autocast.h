// A captured graph shows the operators inside `torch.autocast`, but not the casts that it adds.
#pragma once

#include <string_view>
#include <vector>

#include "aten/call.h"

namespace onnxsmith::aten {

/// Converts the arguments of an operator as autocast on the CPU does. `name` is as in "linear", and
/// `narrow` is the region's type.
void apply_autocast(Builder& b, std::string_view name, DType narrow,
                    std::vector<NamedDatum>& arguments);

}  // namespace onnxsmith::aten
