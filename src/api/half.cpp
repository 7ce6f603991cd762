#include "api/half.h"

#include "base/error.h"

namespace onnxsmith::api {

std::unique_ptr<ir::Model> to_half(const ir::Model& /*model*/, const opt::Target& /*target*/,
                                   bool /*verify*/, const CheckOptions& /*options*/,
                                   Result& /*result*/) {
  unsupported("fp16 is not supported: a model keeps its types");
}

}  // namespace onnxsmith::api
