#pragma once

#include <map>
#include <string>
#include <string_view>

#include "sym/expr.h"

namespace onnxsmith::aten {

/// PyTorch's symbols, by its names for them: "s0".
using SymbolTable = std::map<std::string, sym::Expr, std::less<>>;

/// Reads sympy's `srepr`: "Mul(Integer(2), Symbol('s0', positive=True, integer=True))". A symbol
/// that is not in the table is added under its own name.
sym::Expr parse_sympy(std::string_view text, SymbolTable& symbols);

}  // namespace onnxsmith::aten
