#pragma once

#include "aten/registry.h"

namespace onnxsmith::aten {

void register_nn(Registry& registry);

}  // namespace onnxsmith::aten
