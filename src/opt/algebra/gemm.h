#pragma once

#include <optional>
#include <vector>

#include "opt/algebra/layers.h"

namespace onnxsmith::opt::algebra {

/// x times a constant matrix that nothing else uses, plus a constant bias or none.
std::optional<Layer> as_mergeable_product(Node& node);
/// Replaces such products of one x, in one graph, by a Split of one product.
Outcome merge_products(std::vector<Layer> siblings);

}  // namespace onnxsmith::opt::algebra
