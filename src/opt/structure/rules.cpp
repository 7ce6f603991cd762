#include "opt/structure/rules.h"

namespace onnxsmith::opt {

void add_structure_rules(std::vector<rewrite::Rule>& /*rules*/) {}

}  // namespace onnxsmith::opt
