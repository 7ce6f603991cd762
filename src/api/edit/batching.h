// Makes a graph that was written for a batch of one compute each row of a larger batch.
//
// Optimizers drop and reuse an axis of size 1, after which no axis can become the batch. So every
// tensor that depends on the batch gets it as its outermost factor, in one of two forms:
//
//   one row: [17, 3, 8]      folded: [batch * 17, 3, 8]      stacked: [batch, 17, 3, 8]
//
// A node that treats the entries of its first axis alike takes folded tensors as it is. Any other
// takes stacked ones, with its axes shifted by one.
#pragma once

#include <memory>

#include "ir/model.h"

namespace onnxsmith::api::editing {

/// `single` is inferred, and the inputs with these ids have a first axis of 1, which becomes
/// `batch`. Throws `Unsupported` at a node that has no form for several rows.
std::unique_ptr<ir::Model> with_batch(const ir::Model& single, std::span<const size_t> inputs,
                                      const sym::Expr& batch);

}  // namespace onnxsmith::api::editing
