#include "aten/lowerings/layout/families.h"

namespace onnxsmith::aten {

void register_layout(Registry& /*registry*/) {}

}  // namespace onnxsmith::aten
