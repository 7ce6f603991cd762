// Which results of PyTorch's operators share elements with an operand: always, never, or depending
// on strides and types. Schemas do not tell: `dropout` and `einsum` may return views.
#pragma once

#include <span>
#include <vector>

#include "aten/memory.h"
#include "aten/program.h"

namespace onnxsmith::aten {

/// The place of the result, or of each item of it. `operands` are those of the call's tensors.
std::vector<Place*> place_results(Memory& memory, const Instruction& instruction, const Call& call,
                                  std::span<Place* const> operands, const Datum& result);

}  // namespace onnxsmith::aten
