#include "aten/sympy.h"
#include "input.h"

void onnxsmith::fuzz::try_input(std::string_view input) {
  aten::SymbolTable symbols;
  sym::to_string(aten::parse_sympy(input, symbols));
}
