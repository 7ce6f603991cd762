#pragma once

#include <string_view>

namespace onnxsmith {

std::string_view version();

}  // namespace onnxsmith
