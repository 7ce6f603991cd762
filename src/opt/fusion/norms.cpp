#include "emit/normalization.h"
#include "opt/algebra/formula.h"
#include "opt/algebra/layers.h"
#include "opt/fusion/families.h"
#include "opt/fusion/operands.h"

namespace onnxsmith::opt::fusion {
namespace {

/// Whether only the nodes of the norm that ends in `root` read its input.
bool is_private(const Norm& norm, const Node& root) {
  const Node& add = *norm.x->producer();
  return algebra::private_size(root, {add.input(0), add.input(1)}).has_value();
}

}  // namespace

Outcome fuse_skip_norm(Builder& at_norm, Node& node, const Provider& provider) {
  const auto norm = as_norm(at_norm, node);
  Node* add = norm ? norm->x->producer(Op::Add) : nullptr;
  if (add == nullptr || &add->graph() != &node.graph()) return no_match();
  const Shape& shape = norm->x->shape();
  if (shape.size() < 2 || shape.size() > 3 || add->input(0)->type.shape != shape ||
      add->input(1)->type.shape != shape) {
    return no_match();
  }
  const std::string_view op_type =
      norm->centred ? "SkipLayerNormalization" : "SkipSimplifiedLayerNormalization";
  if (!provider.runs(op_type, norm->x->dtype())) return refuse(kNoKernel);
  if (provider.is_cpu()) return refuse("on a CPU, Add and the norm are faster apart");

  Builder b(*add);
  Biased branch = split_bias(b, add->input(1));
  Value* skip = add->input(0);
  if (branch.bias == nullptr) {
    branch = split_bias(b, add->input(0));
    skip = add->input(1);
  }
  Values inputs = {branch.x, skip, norm->scale, branch.bias};
  if (norm->centred) inputs.insert(inputs.end() - 1, norm->bias);
  const bool keeps_sum = !is_private(*norm, node);
  const Values outputs =
      contrib(b, op_type, inputs, {{"epsilon", norm->epsilon}}, keeps_sum ? 4 : 1);
  if (!keeps_sum) return {.patch = {{norm->output, outputs[0]}}};
  for (const size_t statistic : {1, 2}) outputs[0]->producer()->omit_output(statistic);
  return {.patch = {{norm->output, outputs[0]}, {norm->x, outputs[3]}}};
}

// As it loads a model, ONNX Runtime fuses such an Add itself. It does not look for a Sum.
Outcome avoid_skip_norm(Builder& b, Node& node, const Provider& provider) {
  const auto norm = provider.is_cpu() ? as_norm(b, node) : std::nullopt;
  Node* add = norm && norm->centred && norm->x->rank() == 3 ? norm->x->producer(Op::Add) : nullptr;
  if (add == nullptr || !is_private(*norm, node)) return no_match();
  for (const Value* term : add->inputs()) {
    // Sum broadcasts only from opset 8.
    if (!term->has_shape() || term->rank() != 3 ||
        (b.opset() < 8 && term->shape() != norm->x->shape()))
      return no_match();
  }
  return replace(*add, Builder(*add).op(Op::Sum, add->inputs()));
}

// ONNX Runtime has no kernel for the operator, and runs the many nodes of its definition.
Outcome avoid_group_norm(Builder& b, Node& node, const Provider& /*provider*/) {
  if (b.opset() < 21 || !algebra::parameter_axes(node)) return no_match();
  Value* x = node.input(0);
  const int64_t groups =
      node.attributes.integer(node.is(Op::GroupNormalization) ? "num_groups" : "groups", 1);
  if (groups < 1 || (node.is(Op::CompositeGroupNorm) && x->dim(1) == groups)) return no_match();
  const float epsilon = node.attributes.real("epsilon", algebra::kDefaultEpsilon);
  return replace(
      node, emit::group_norm_by_reshaping(b, x, groups, node.input(1), node.input(2), epsilon));
}

}  // namespace onnxsmith::opt::fusion
