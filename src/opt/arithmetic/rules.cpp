#include "opt/arithmetic/rules.h"

namespace onnxsmith::opt {

void add_arithmetic_rules(std::vector<rewrite::Rule>& /*rules*/) {}

}  // namespace onnxsmith::opt
