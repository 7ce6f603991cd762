#pragma once

#include "aten/registry.h"

namespace onnxsmith::aten {

void register_layout(Registry& registry);

}  // namespace onnxsmith::aten
