// TypeProto, to and from types.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "ir/type.h"

namespace onnxsmith::io {

/// Throws for more axes than NumPy and runtimes allow, which rules would be slow on.
void check_rank(size_t rank);

/// Gives the dimension names of one model their symbols.
class TypeDecoder {
 public:
  /// For the main graph's inputs, where equal names are one size.
  ir::Type decode_input(std::string_view proto) { return decode(proto, true, 0); }
  /// Here, a name that no input has stands for an unknown size.
  ir::Type decode(std::string_view proto) { return decode(proto, false, 0); }

 private:
  ir::Type decode(std::string_view proto, bool is_input, int depth);
  sym::Expr decode_dim(std::string_view proto, bool is_input);

  std::unordered_map<std::string_view, sym::Expr> symbols_;
};

/// Empty if too little is known to write it.
std::string encode_type(const ir::Type& type);

/// Whether inference contradicts a declared type, or knows more of its rank and fixed sizes.
bool supersedes(const ir::Type& inferred, std::string_view declared);

}  // namespace onnxsmith::io
