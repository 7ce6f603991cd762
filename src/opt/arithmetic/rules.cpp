#include "opt/arithmetic/rules.h"

#include "opt/arithmetic/families.h"

namespace onnxsmith::opt {

void add_arithmetic_rules(std::vector<rewrite::Rule>& rules) {
  arithmetic::add_cut_rules(rules);
  arithmetic::add_repeat_rules(rules);
  arithmetic::add_upsample_rules(rules);
  arithmetic::add_branch_rules(rules);
  arithmetic::add_product_rules(rules);
  arithmetic::add_scale_rules(rules);
}

}  // namespace onnxsmith::opt
