#pragma once

#include "aten/interpreter.h"

namespace onnxsmith::aten {

/// Adds the model's inputs and weights, and gives the main block's parameters. Tied weights become
/// one constant. `memory` is null unless it is tracked.
Variables make_parameters(const Program& program, Builder& b, Memory* memory);

}  // namespace onnxsmith::aten
