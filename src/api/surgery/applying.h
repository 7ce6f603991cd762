// Runs chosen rules, and no others.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "rewrite/driver.h"

namespace onnxsmith::api::surgery {

/// Throws, with the nearest names, if there is none.
rewrite::Rule find_rule(const std::string& name);

/// The rule, tried only at the nodes with these ids.
rewrite::Rule only_at(rewrite::Rule rule, const std::vector<size_t>& nodes);

/// Rules look for plain constants, where a tracer leaves Constant nodes and arithmetic on sizes.
void fold_constants(ir::Model& model);

/// Rewrites an inferred model until no rule matches, and legalizes it. The journal has refusals.
rewrite::Journal apply_rules(ir::Model& model, std::span<const rewrite::Rule> rules);

}  // namespace onnxsmith::api::surgery
