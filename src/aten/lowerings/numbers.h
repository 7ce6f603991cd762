// Python's numbers: sizes, `item`, and the operators on symbolic integers, floats and bools.
#pragma once

#include "aten/registry.h"

namespace onnxsmith::aten {

/// The one element of an integer or bool tensor. If that is not known, it becomes a new symbol.
Expr element_of(Builder& b, Value* x);
/// A number as a tensor of rank 0 that holds it exactly: int64, float64 or bool. A tensor stays.
Value* as_value(Builder& b, const Datum& datum);

void register_numbers(Registry& registry);

}  // namespace onnxsmith::aten
