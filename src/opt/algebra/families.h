#pragma once

#include <vector>

#include "rewrite/rule.h"

namespace onnxsmith::opt::algebra {

using emit::Builder;
using ir::Node;
using ir::Op;
using ir::Value;
using ir::Values;
using rewrite::Exactness;
using rewrite::no_match;
using rewrite::Outcome;
using rewrite::refuse;
using rewrite::replace;
using Rules = std::vector<rewrite::Rule>;

void add_activation_rules(Rules& rules);
void add_chain_rules(Rules& rules);
void add_clamp_rules(Rules& rules);
void add_folding_rules(Rules& rules);
void add_gemm_rules(Rules& rules);
void add_norm_rules(Rules& rules);
void add_softmax_rules(Rules& rules);
void add_window_rules(Rules& rules);

}  // namespace onnxsmith::opt::algebra
