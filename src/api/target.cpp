#include "api/target.h"

namespace onnxsmith::api {

int choose_opset(const opt::Target& /*target*/, std::optional<int> asked, int otherwise) {
  return asked.value_or(otherwise);
}

CheckOptions check_options_for(const opt::Target& /*target*/, CheckOptions options) {
  return options;
}

void hold_to_target(const opt::Target& /*target*/, ir::Model& /*model*/, Result& /*result*/) {}

}  // namespace onnxsmith::api
