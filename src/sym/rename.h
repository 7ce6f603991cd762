#pragma once

#include <span>

#include "sym/expr.h"

namespace onnxsmith::sym {

/// As `substitute`, for values that may lie outside of their symbols' ranges: nothing that was
/// known about the range of `expr` carries over.
Expr rename(const Expr& expr, std::span<const Binding> bindings);

}  // namespace onnxsmith::sym
