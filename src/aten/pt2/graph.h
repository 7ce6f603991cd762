// The graphs of a .pt2 file, with their nodes and arguments.
#pragma once

#include <string>

#include "aten/program.h"
#include "aten/pt2/json.h"
#include "aten/pt2/reader.h"
#include "aten/sympy.h"

namespace onnxsmith::aten::pt2 {

/// Where in the file an argument or a node stands.
struct Context {
  /// Those of the inputs.
  const SymbolTable* symbols = nullptr;
  NeedsTypes needs_types = nullptr;
  int depth = 0;

  Context inner() const { return {symbols, needs_types, depth + 1}; }
};

DType read_dtype(const Json& json);
/// "strided", "sparse_coo"
std::string read_layout(const Json& json);
Argument read_argument(Choice argument, Context context);
Block read_block(const Json& graph, Context context);

/// Empty for what is no variable.
std::string name_of(const Argument& argument);

}  // namespace onnxsmith::aten::pt2
