#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.h"
#include "sym/expr.h"

namespace onnxsmith::ir {

/// Every dimension is an expression. One that is not known is an anonymous symbol.
using Shape = std::vector<sym::Expr>;

inline Shape to_shape(std::span<const int64_t> dims) { return {dims.begin(), dims.end()}; }

/// What is known about a value. The default is "nothing".
struct Type {
  enum class Kind : uint8_t { Unknown, Tensor, Sequence, Optional, Other };

  Kind kind = Kind::Unknown;
  DType dtype = DType::Unknown;
  /// Absent if the rank is not known.
  std::optional<Shape> shape;
  /// What a sequence or an optional holds, if known.
  std::shared_ptr<const Type> element;

  static Type tensor(DType dtype, std::optional<Shape> shape = std::nullopt) {
    return {.kind = Kind::Tensor, .dtype = dtype, .shape = std::move(shape)};
  }
};

/// "float32[batch, 3]"
std::string to_string(const Type& type);

/// What a file says about a value, as serialized protobuf that only `io` reads. It is written back
/// as it is, and nothing trusts it: files often declare shapes that are wrong.
struct Declaration {
  /// The TypeProto. While it is empty, the inferred type is written.
  std::string type;
  /// The ValueInfoProto's other fields.
  std::string extras;
};

}  // namespace onnxsmith::ir
