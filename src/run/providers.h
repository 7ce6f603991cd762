#pragma once

#include <string_view>

#include "run/runtime.h"

namespace onnxsmith::run {

/// Puts a provider ahead of the CPU's. Throws, listing those that there are, if it is not one.
void append_provider(OrtSessionOptions* options, std::string_view provider);

}  // namespace onnxsmith::run
