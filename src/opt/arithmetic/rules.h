#pragma once

#include <vector>

#include "rewrite/rule.h"

namespace onnxsmith::opt {

void add_arithmetic_rules(std::vector<rewrite::Rule>& rules);

}  // namespace onnxsmith::opt
