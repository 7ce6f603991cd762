#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/model.h"
#include "opt/targets/target.h"
#include "rewrite/driver.h"

namespace onnxsmith::opt {

/// The rules that every target shares, in the order in which they are tried.
const std::vector<rewrite::Rule>& all_rules();

/// Those, and then the rules of single targets.
std::vector<rewrite::Rule> known_rules();

/// The target's rules without the named ones. Throws for a name that no rule has.
std::vector<rewrite::Rule> rules_for(const Target& target,
                                     std::span<const std::string> skipped = {});

/// Only what the target cannot do without.
std::vector<rewrite::Rule> rules_required_by(const Target& target);

/// Takes an inferred model through the phases: simplify, fuse, legalize, clean up, fit the target.
void optimize(ir::Model& model, std::span<const rewrite::Rule> rules, rewrite::Journal& journal);

}  // namespace onnxsmith::opt
