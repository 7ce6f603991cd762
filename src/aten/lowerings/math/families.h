#pragma once

#include "aten/registry.h"

namespace onnxsmith::aten {

void register_math(Registry& registry);

}  // namespace onnxsmith::aten
