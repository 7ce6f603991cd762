#include "emit/legalize.h"

#include "base/error.h"
#include "emit/activation.h"
#include "emit/attention.h"
#include "emit/normalization.h"
#include "emit/resize.h"

namespace onnxsmith::emit {
namespace {

Value* expansion(Builder& b, const ir::Node& node) {
  switch (node.op()) {
    case Op::CompositeAttention:
      return expand_attention(b, node);
    case Op::CompositeGelu:
      return expand_gelu(b, node);
    case Op::CompositeGroupNorm:
      return expand_group_norm(b, node);
    case Op::CompositeLayerNorm:
      return expand_layer_norm(b, node);
    case Op::CompositeResize:
      return expand_resize(b, node);
    case Op::CompositeRmsNorm:
      return expand_rms_norm(b, node);
    default:
      fail("{} has no expansion", describe(node));
  }
}

void replace_by_expansion(ir::Node& node) {
  Builder b(node);
  Value* output = node.output();
  const size_t first_new_value = b.model().value_count();
  Value* expanded = expansion(b, node);
  if (expanded->id() >= first_new_value && expanded->producer() != nullptr) {
    expanded->name = output->name;
    expanded->declaration = output->declaration;
    // The composite's rule knows the shape at least as well as those of its parts do.
    if (output->has_shape()) expanded->type = output->type;
  }
  output->replace_with(expanded);
  node.graph().remove(node);
}

void legalize(ir::Graph& graph) {
  bool changed = false;
  for (ir::Node* node : all_nodes(graph)) {
    if (!is_composite(node->op())) continue;
    try {
      replace_by_expansion(*node);
    } catch (const Unsupported& cause) {
      unsupported("{}: {}", describe(*node), cause.what());
    }
    changed = true;
  }
  if (changed) remove_dead_nodes(graph);
}

}  // namespace

void legalize(ir::Model& model) {
  legalize(model.graph());
  for (const ir::Function& function : model.functions) legalize(*function.body);
}

}  // namespace onnxsmith::emit
