#include "base/version.h"

namespace onnxsmith {

std::string_view version() { return ONNXSMITH_VERSION; }

}  // namespace onnxsmith
