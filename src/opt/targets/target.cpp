#include "opt/targets/target.h"

#include "base/error.h"
#include "opt/fusion/rules.h"

namespace onnxsmith::opt {

Target find_target(std::string_view name, std::string_view provider) {
  Target target{.name = std::string(name)};
  if (name == "onnxruntime") {
    add_fusion_rules(target.rules, provider);
  } else if (name != "onnx") {
    unsupported("there is no target {}. The targets are 'onnx' and 'onnxruntime'", quote(name));
  }
  return target;
}

std::vector<rewrite::Rule> rules_of_targets() { return find_target("onnxruntime").rules; }

}  // namespace onnxsmith::opt
