#pragma once

#include <vector>

#include "opt/vocabulary.h"

namespace onnxsmith::opt::algebra {

void add_activation_rules(Rules& rules);
void add_chain_rules(Rules& rules);
void add_clamp_rules(Rules& rules);
void add_folding_rules(Rules& rules);
void add_gemm_rules(Rules& rules);
void add_norm_rules(Rules& rules);
void add_softmax_rules(Rules& rules);
void add_window_rules(Rules& rules);

}  // namespace onnxsmith::opt::algebra
