#include "opt/layout/rules.h"

namespace onnxsmith::opt {

void add_layout_rules(std::vector<rewrite::Rule>& /*rules*/) {}

}  // namespace onnxsmith::opt
