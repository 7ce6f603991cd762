#include "opt/attention/rules.h"

namespace onnxsmith::opt {

void add_attention_rules(std::vector<rewrite::Rule>& /*rules*/) {}

}  // namespace onnxsmith::opt
