#include "opt/quantized/rules.h"

namespace onnxsmith::opt {

void add_quantized_rules(std::vector<rewrite::Rule>& /*rules*/) {}

}  // namespace onnxsmith::opt
