// What makes two runs of a correct model differ: random nodes, and rounding.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/model.h"

namespace onnxsmith::verify {

/// The nodes that draw random numbers and have no seed of their own, also in subgraphs and
/// functions.
std::vector<ir::Node*> random_nodes(const ir::Model& model);

/// Whether any node draws random numbers, with a seed or not.
bool is_random(const ir::Model& model);

/// Whether each random node of `candidate` has its own namesake in `reference`.
bool random_nodes_pair_up(const ir::Model& reference, const ir::Model& candidate);

/// Seeds the random nodes, so that each new session draws the same numbers. Nodes of different
/// names get different seeds if `by_name`, and else all get the same.
void seed_random_nodes(ir::Model& model, uint64_t seed, bool by_name);

/// A float tensor times a factor so near 1 that only the rounding changes, as a recipe. `index`
/// picks the factor. Other tensors stay as they are, and so do whole numbers, which may be indices.
Tensor nudge(const Tensor& tensor, size_t index);

/// Nudges each weight.
void nudge_weights(ir::Model& model);

}  // namespace onnxsmith::verify
