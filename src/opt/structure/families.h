// The families of structure rules, and the vocabulary that their files share.
#pragma once

#include <vector>

#include "opt/vocabulary.h"

namespace onnxsmith::opt::structure {

void add_cast_rules(Rules& rules);
void add_control_flow_rules(Rules& rules);
void add_duplicate_rules(Rules& rules);
void add_folding_rules(Rules& rules);
void add_function_rules(Rules& rules);
void add_identity_rules(Rules& rules);
void add_optional_part_rules(Rules& rules);
void add_sequence_rules(Rules& rules);
void add_size_argument_rules(Rules& rules);
void add_size_arithmetic_rules(Rules& rules);

}  // namespace onnxsmith::opt::structure
