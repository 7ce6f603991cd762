#include "opt/fusion/rules.h"

namespace onnxsmith::opt {

void add_fusion_rules(std::vector<rewrite::Rule>& /*rules*/, std::string_view /*provider*/) {}

}  // namespace onnxsmith::opt
