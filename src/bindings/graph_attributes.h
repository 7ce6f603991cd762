// Attributes and sizes as they pass between Python and a workspace.
#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "bindings/text.h"
#include "tensor/tensor.h"

namespace onnxsmith::bindings {

using AttributeArgument = std::variant<int64_t, double, Text, Tensor, Ints, std::vector<double>,
                                       std::vector<Text>, std::vector<Tensor>>;
using SizeArgument = std::variant<std::monostate, int64_t, Text>;

}  // namespace onnxsmith::bindings
