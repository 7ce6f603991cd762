// What the front ends share: how PyTorch's account of a graph becomes a program's.
#pragma once

#include <string>
#include <string_view>

#include "aten/sympy.h"

namespace onnxsmith::aten {

/// "aten.add.Tensor" for "torch.ops.aten.add.Tensor", and "operator.mul" for "_operator.mul".
std::string target_name(std::string_view qualified);

/// "/path/model.py:12: x = self.conv(x)": the innermost frame of a Python traceback that lies
/// outside of PyTorch. Empty if there is none.
std::string user_source_line(std::string_view traceback);

/// The range of a dynamic size. PyTorch's lower bound of 2 only keeps its own reasoning simple:
/// the model is expected to run on smaller sizes too.
sym::Range size_range(sym::Range captured);

/// A size of an intermediate tensor, from sympy's `srepr`. It is anonymous unless the symbols of
/// the inputs give it.
sym::Expr captured_size(std::string_view formula, const SymbolTable& symbols);

}  // namespace onnxsmith::aten
