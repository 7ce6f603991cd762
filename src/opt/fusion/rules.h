// The rules that write ONNX Runtime's own operators.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "rewrite/rule.h"

namespace onnxsmith::opt {

/// Every provider gets the same names. A rule refuses where the provider has no kernel.
void add_fusion_rules(std::vector<rewrite::Rule>& rules, std::string_view provider);
/// The common rules that would undo those, or take away what they need.
std::vector<std::string> rules_against_fusion(std::string_view provider);

}  // namespace onnxsmith::opt
