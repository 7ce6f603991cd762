#include "aten/registry.h"

#include "aten/lowerings/layout/families.h"
#include "aten/lowerings/math/families.h"
#include "aten/lowerings/nn/families.h"
#include "aten/lowerings/numbers.h"
#include "aten/lowerings/quantized/families.h"
#include "aten/target.h"

namespace onnxsmith::aten {

void Registry::add(std::string_view target, Lowering lowering) {
  const auto [at, is_new] = lowerings_.emplace(target, lowering);
  if (!is_new) repeated_.push_back(at->first);
}

void Registry::add(std::initializer_list<std::string_view> targets, Lowering lowering) {
  for (const std::string_view target : targets) add(target, lowering);
}

Lowering Registry::find(std::string_view target) const {
  auto found = lowerings_.find(std::string(target));
  if (found == lowerings_.end()) found = lowerings_.find(std::string(without_overload(target)));
  return found != lowerings_.end() ? found->second : nullptr;
}

const Registry& registry() {
  static const Registry all = [] {
    Registry made;
    register_numbers(made);
    register_layout(made);
    register_math(made);
    register_nn(made);
    register_quantizers(made);
    register_dynamic_quantization(made);
    return made;
  }();
  return all;
}

}  // namespace onnxsmith::aten
