#include "opt/structure/rules.h"

#include "opt/structure/families.h"

namespace onnxsmith::opt {

void add_structure_rules(std::vector<rewrite::Rule>& rules) {
  // Rules that only remove a node come before those that must build or evaluate something.
  structure::add_identity_rules(rules);
  structure::add_cast_rules(rules);
  structure::add_folding_rules(rules);
  structure::add_duplicate_rules(rules);
  structure::add_function_rules(rules);
  structure::add_control_flow_rules(rules);
  structure::add_sequence_rules(rules);
  structure::add_optional_part_rules(rules);
  structure::add_size_argument_rules(rules);
  structure::add_size_arithmetic_rules(rules);
}

}  // namespace onnxsmith::opt
