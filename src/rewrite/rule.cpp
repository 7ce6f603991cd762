#include "rewrite/rule.h"

namespace onnxsmith::rewrite {

Outcome replace(const ir::Node& node, const ir::Values& with) {
  Outcome outcome;
  for (ir::Value* output : node.outputs()) {
    if (output != nullptr) outcome.patch.push_back({output, with.at(output->index())});
  }
  return outcome;
}

}  // namespace onnxsmith::rewrite
