#pragma once

#include <vector>

#include "rewrite/rule.h"

namespace onnxsmith::opt {

void add_structure_rules(std::vector<rewrite::Rule>& rules);

/// Makes `fold_constants` store what ConstantOfShape, Expand and Tile give exactly if it has at
/// most `bytes`, however the file grows.
void limit_folding(std::vector<rewrite::Rule>& rules, uint64_t bytes);

}  // namespace onnxsmith::opt
