#include "opt/layout/rules.h"

#include "opt/layout/families.h"

namespace onnxsmith::opt {

void add_layout_rules(std::vector<rewrite::Rule>& rules) {
  layout::add_reshape_rules(rules);
  layout::add_transpose_rules(rules);
  layout::add_slice_rules(rules);
  layout::add_concat_rules(rules);
  layout::add_split_rules(rules);
  layout::add_gather_rules(rules);
  layout::add_broadcast_rules(rules);
  layout::add_pad_rules(rules);
  layout::add_reduction_rules(rules);
  layout::add_push_rules(rules);
}

}  // namespace onnxsmith::opt
