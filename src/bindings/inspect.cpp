#include "bindings/module.h"

namespace onnxsmith::bindings {

void bind_inspect(nb::module_& /*module*/) {}

}  // namespace onnxsmith::bindings
