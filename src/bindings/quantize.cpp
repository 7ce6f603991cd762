#include "bindings/module.h"

namespace onnxsmith::bindings {

void bind_quantize(nb::module_& /*module*/) {}

}  // namespace onnxsmith::bindings
