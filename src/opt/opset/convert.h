// Moves a model to another opset, up or down.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/model.h"
#include "rewrite/rule.h"

namespace onnxsmith::opt {

/// A copy of an inferred model that computes the same in `opset`, under the lowest IR version that
/// fits. The exact ones among `rules` run first, as many operators need constant arguments in older
/// opsets. Throws `Unsupported`, naming the nodes in the way and the nearest opset that works.
std::unique_ptr<ir::Model> convert_opset(const ir::Model& model, int opset,
                                         std::span<const rewrite::Rule> rules,
                                         std::vector<std::string>& warnings);

}  // namespace onnxsmith::opt
