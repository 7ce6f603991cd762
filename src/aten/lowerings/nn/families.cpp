#include "aten/lowerings/nn/families.h"

namespace onnxsmith::aten {

void register_nn(Registry& /*registry*/) {}

}  // namespace onnxsmith::aten
