// Rules for views: Reshape, Flatten, Squeeze and Unsqueeze.
#include <algorithm>

#include "emit/arithmetic.h"
#include "opt/layout/rearrangement.h"
#include "opt/layout/trial.h"
#include "tensor/recipes.h"

namespace onnxsmith::opt::layout {
namespace {

/// Whether a Reshape's target means the same for `source`. A 0 in it copies from the input.
bool target_fits(const Node& reshape, const Value& source) {
  const Value* target = reshape.input(1);
  if (!reshape.is(Op::Reshape) || target == nullptr) return false;
  if (reshape.attributes.integer("allowzero", 0) != 0) return true;

  const auto fixed = ops::constant_ints(target);
  const auto sizes = fixed ? ir::to_shape(*fixed) : target->contents;
  if (!sizes) return false;
  const Value& input = *reshape.input(0);
  for (int64_t axis = 0; axis < std::ssize(*sizes); ++axis) {
    const Expr& size = (*sizes)[axis];
    if (sym::known_unequal(size, 0)) continue;
    if (!source.has_shape() || !input.has_shape()) return false;
    if (axis >= std::min(source.rank(), input.rank())) return false;
    if (source.dim(axis) != input.dim(axis)) return false;
  }
  return true;
}

Outcome merge_reshapes(Builder& b, Node& node) {
  if (node.input(0) == nullptr || node.output() == nullptr) return no_match();
  const Node* inner = node.input(0)->producer();
  if (inner == nullptr || !is_view(*inner) || inner->input(0) == nullptr) return no_match();

  Value* source = inner->input(0);
  const bool shapes_known = source->has_shape() && node.output()->has_shape();
  if (shapes_known && source->shape() == node.output()->shape()) return replace(node, source);
  if (target_fits(node, *source)) return replace(node, b.copy(node, {source, node.input(1)}));
  if (!shapes_known) return refuse("a rank is not known");
  const Trial trial(b);
  return trial.unless_dearer(replace(node, view_as(b, source, node.output()->shape())));
}

/// Whether a Gemm computes x * w + bias for a matrix `w` and a bias that is the same for each row.
bool is_linear_layer(const Node& gemm) {
  const ir::Attributes& attributes = gemm.attributes;
  const Value* bias = gemm.input(2);
  const bool bias_is_row =
      bias == nullptr || (bias->has_shape() && (bias->rank() < 2 || bias->dim(0) == 1));
  return bias_is_row && has_shape(gemm.input(1)) && attributes.integer("transA", 0) == 0 &&
         attributes.real("alpha", 1) == 1 && attributes.real("beta", 1) == 1;
}

Outcome unflatten_gemm(Builder& b, Node& node) {
  const Node* gemm = is_shaped(node) ? shaped_producer(node.input(0), Op::Gemm) : nullptr;
  const Node* flatten = gemm != nullptr ? view_producer(gemm->input(0)) : nullptr;
  if (flatten == nullptr || flatten->input(0)->rank() < 3 || gemm->output()->rank() != 2) {
    return no_match();
  }
  Value* x = flatten->input(0);
  Shape product_shape = x->shape();
  product_shape.back() = gemm->output()->dim(-1);
  if (x->dim(-1) != gemm->input(0)->dim(-1) || node.output()->shape() != product_shape) {
    return no_match();
  }
  if (!is_linear_layer(*gemm)) return refuse("the Gemm is no plain product with a bias");

  Value* weight = gemm->input(1);
  if (gemm->attributes.integer("transB", 0) != 0) {
    if (weight->constant() == nullptr || weight->only_reader() == nullptr) {
      return refuse("the weight cannot be transposed in place");
    }
    weight = b.constant(tensor::permute(*weight->constant(), {1, 0}));
  }
  const Trial trial(b);
  Value* y = b.op(Op::MatMul, {x, weight});
  if (Value* bias = gemm->input(2)) y = emit::add(b, y, bias);
  return trial.if_cheaper(replace(node, y));
}

}  // namespace

void add_reshape_rules(Rules& rules) {
  rules.push_back({"remove_noop_reshape", "Reshape(x), Flatten(x) or Squeeze(x) of x's shape -> x",
                   Exactness::Exact, view_ops(), remove_if_shape_stays});
  rules.push_back({"merge_reshapes", "two of Reshape, Flatten, Squeeze and Unsqueeze -> one",
                   Exactness::Exact, view_ops(), merge_reshapes});
  rules.push_back({"unflatten_gemm", "Reshape(Gemm(Reshape(x), w, c)) -> MatMul(x, w) + c",
                   Exactness::Rounding, view_ops(), unflatten_gemm});
}

}  // namespace onnxsmith::opt::layout
