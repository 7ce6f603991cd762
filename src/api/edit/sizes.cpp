#include "api/edit/sizes.h"

#include <algorithm>
#include <array>

namespace onnxsmith::api::editing {

bool broadcasts_operands(ir::Op op) {
  using enum ir::Op;
  constexpr std::array kAll = {
      Add, And, Div, Equal, Greater, GreaterOrEqual, Less, LessOrEqual, Max,   Mean,
      Min, Mod, Mul, Or,    Pow,     PRelu,          Sub,  Sum,         Where, Xor};
  return std::ranges::count(kAll, op) > 0;
}

void fold_known_sizes(ir::Model& model, size_t first_node) {
  for (const ir::Node* node : model.graph().nodes()) {
    ir::Value* output = node->output();
    if (node->id() < first_node || output == nullptr || !output->contents ||
        output->dtype() != DType::Int64)
      continue;
    const auto elements = sym::constants(*output->contents);
    const auto dims = sym::constants(output->shape());
    if (elements && dims)
      output->replace_with(
          model.shared_constant(Tensor::from_ints(DType::Int64, *dims, *elements)));
  }
  ir::remove_dead_nodes(model.graph());
}

}  // namespace onnxsmith::api::editing
