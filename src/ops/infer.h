// Inference of types, symbolic shapes and the contents of small integer tensors:
//
//   s = Shape(x)       x: float32[n, 3, 4]    s: int64[3] = {n, 3, 4}
//   k = Gather(s, 0)                          k: int64[]  = {n}
//   m = Mul(k, 3)                             m: int64[]  = {3*n}
//
// What it states holds for every run that does not fail. What it cannot know becomes an anonymous
// symbol, an unknown rank or an unknown type. It presumes two things:
// - A size that passes through int32 or float32, times a small factor at most, fits that type.
// - An input's empty axis leaves no Reshape with a choice. Where a computed 0 copies another size
//   and a second 0 hides that, or a -1 stands next to a 0, the result has the shape that its
//   formula gives at all other sizes. Sizes that depend on data get no such benefit.
#pragma once

#include "ir/model.h"

namespace onnxsmith::ops {

/// Sets `type` and `contents` of the node's outputs from its inputs, goes through its subgraphs,
/// and defines new symbols in the model. It keeps what the outputs already had wherever it knows no
/// better, and says whether it learned something. Throws if the node can never run.
bool infer(ir::Node& node);

/// Infers a model that was just read. It trusts declared types only for the main graph's inputs and
/// the outputs of unknown operators. A node that can never run gets unknown outputs.
void infer(ir::Model& model);

}  // namespace onnxsmith::ops
