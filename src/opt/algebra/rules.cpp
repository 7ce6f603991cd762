#include "opt/algebra/rules.h"

namespace onnxsmith::opt {

void add_algebra_rules(std::vector<rewrite::Rule>& /*rules*/) {}

}  // namespace onnxsmith::opt
