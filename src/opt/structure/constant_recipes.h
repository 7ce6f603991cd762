#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace onnxsmith::opt::structure {

/// A node's outputs for these inputs, where that takes no runtime and reads no large tensor. An
/// input that is left out may be anything.
std::optional<std::vector<Tensor>> fold_by_recipe(const ir::Node& node,
                                                  const std::vector<Tensor>& inputs);

}  // namespace onnxsmith::opt::structure
