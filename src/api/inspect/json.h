#pragma once

#include <vector>

#include "api/inspect.h"
#include "api/json_fields.h"

namespace onnxsmith::api {

Json encode(const std::vector<Port>& ports);

}  // namespace onnxsmith::api
