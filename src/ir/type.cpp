#include "ir/type.h"

namespace onnxsmith::ir {

std::string to_string(const Type& type) {
  const std::string element = type.element ? to_string(*type.element) : "unknown";
  switch (type.kind) {
    case Type::Kind::Tensor:
      return std::string(name(type.dtype)) + (type.shape ? sym::to_string(*type.shape) : "[...]");
    case Type::Kind::Sequence:
      return "sequence of " + element;
    case Type::Kind::Optional:
      return "optional " + element;
    case Type::Kind::Other:
      return "non-tensor";
    case Type::Kind::Unknown:
      break;
  }
  return "unknown";
}

}  // namespace onnxsmith::ir
