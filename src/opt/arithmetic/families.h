// The families of rules that do less arithmetic.
//
// No two undo each other, because each lowers the cost that `ledger.h` defines. No layout rule
// undoes them either: those move views and Transposes, and never put arithmetic on a larger tensor.
#pragma once

#include "opt/vocabulary.h"

namespace onnxsmith::opt::arithmetic {

void add_cut_rules(Rules& rules);
void add_repeat_rules(Rules& rules);
void add_upsample_rules(Rules& rules);
void add_branch_rules(Rules& rules);
void add_product_rules(Rules& rules);
void add_scale_rules(Rules& rules);

}  // namespace onnxsmith::opt::arithmetic
