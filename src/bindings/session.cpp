#include "bindings/module.h"

namespace onnxsmith::bindings {

void bind_session(nb::module_& /*module*/) {}

}  // namespace onnxsmith::bindings
