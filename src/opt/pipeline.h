#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/model.h"
#include "rewrite/driver.h"

namespace onnxsmith::opt {

/// Every rule, in the order in which they are tried.
const std::vector<rewrite::Rule>& all_rules();

/// `all_rules()` without the named ones. Throws for a name that no rule has.
std::vector<rewrite::Rule> rules_without(std::span<const std::string> skipped);

/// Takes an inferred model through the phases: rewrite, legalize, clean up.
void optimize(ir::Model& model, std::span<const rewrite::Rule> rules, rewrite::Journal& journal);

}  // namespace onnxsmith::opt
