#include "opt/algebra/rules.h"

#include "opt/algebra/families.h"

namespace onnxsmith::opt {

void add_algebra_rules(std::vector<rewrite::Rule>& rules) {
  // Whole formulas come first, before other rules take their last steps away.
  algebra::add_norm_rules(rules);
  algebra::add_softmax_rules(rules);
  algebra::add_activation_rules(rules);
  algebra::add_clamp_rules(rules);
  algebra::add_window_rules(rules);
  algebra::add_folding_rules(rules);
  algebra::add_gemm_rules(rules);
  algebra::add_chain_rules(rules);
}

}  // namespace onnxsmith::opt
