#include "aten/lowerings/math/families.h"

namespace onnxsmith::aten {

void register_math(Registry& /*registry*/) {}

}  // namespace onnxsmith::aten
