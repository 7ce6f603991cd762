// Products of products: as one, or in the other order, where that takes fewer multiply-adds.
#include <algorithm>

#include "ops/cost.h"
#include "opt/algebra/formula.h"
#include "opt/algebra/layers.h"
#include "opt/arithmetic/families.h"
#include "opt/arithmetic/ledger.h"
#include "opt/arithmetic/linear_map.h"
#include "opt/arithmetic/span.h"
#include "opt/layout/rearrangement.h"

namespace onnxsmith::opt::arithmetic {
namespace {

Outcome merge_consecutive_layers(Builder& b, Node& node) {
  if (!layout::is_shaped(node) || node.input(0)->only_reader() == nullptr) return no_match();
  const auto first = map_to(node.is(Op::Conv) ? node.input(0) : behind_views(node.input(0), true));
  const auto layer = first ? algebra::as_layer_with_bias(node) : std::nullopt;
  const auto second = layer ? map_to(layer->output()) : std::nullopt;
  if (!second || first->is_matrix() != second->is_matrix()) return no_match();
  if (is_from_quantized(first->x)) return refuse(kIsQuantized);

  const auto merged = [&](Weights weights) {
    const auto both = compose(b, *first, *second, weights);
    if (!both) return refuse("the two are not one convolution");
    Value* result = write(b, *both);
    if (both->is_matrix()) result = layout::view_as(b, result, layer->output()->shape());
    return Outcome{.patch = {{layer->output(), result}}};
  };
  const Ledger ledger(b);
  const Outcome trial = ledger.if_less_work(merged(Weights::Blank));
  return trial.patch.empty() ? trial : merged(Weights::Computed);
}

bool is_float_matrix(const Value* x) {
  return x->has_shape() && x->rank() >= 2 && is_float(x->dtype()) && bits(x->dtype()) >= 32;
}

std::optional<Expr> multiply_adds(const Node& one, const Node& other) {
  const auto first = ops::multiply_adds(one);
  const auto second = ops::multiply_adds(other);
  return first && second ? std::optional(*first + *second) : std::nullopt;
}

Outcome reorder_products(Builder& b, Node& node) {
  const size_t side = algebra::sole_producer(node.input(0), Op::MatMul) != nullptr ? 0 : 1;
  const Node* inner = algebra::sole_producer(node.input(side), Op::MatMul);
  if (inner == nullptr) return no_match();
  Values factors = inner->inputs();
  factors.insert(side == 0 ? factors.end() : factors.begin(), node.input(1 - side));
  // Two weights in a row are for `merge_consecutive_layers`, which weighs the file's size.
  if (!std::ranges::all_of(factors, is_float_matrix) ||
      (factors[1]->constant() && factors[2]->constant())) {
    return no_match();
  }
  if (std::ranges::any_of(factors, is_from_quantized)) return refuse(kIsQuantized);

  const Ledger ledger(b);
  Value* pair = b.op(Op::MatMul, {factors[1 - side], factors[2 - side]});
  Value* all = b.op(Op::MatMul, side == 0 ? Values{factors[0], pair} : Values{pair, factors[2]});
  // Which order wins hangs on how the sizes compare, so a typical size proves nothing.
  const auto before = multiply_adds(*inner, node);
  const auto after = multiply_adds(*pair->producer(), *all->producer());
  if (!before || !after || before == after || !sym::known_at_most(*after, *before))
    return refuse(kNoLessWork);
  return ledger.if_less_work(replace(node, all));
}

}  // namespace

void add_product_rules(Rules& rules) {
  rules.push_back(
      {"merge_consecutive_layers",
       "MatMul(MatMul(x, u), v) -> MatMul(x, u v); also Gemm, and Conv beside a 1x1 Conv",
       Exactness::Rounding,
       {Op::Conv, Op::Gemm, Op::MatMul},
       merge_consecutive_layers});
  // Attention is recognized first.
  rules.push_back({"reorder_products",
                   "MatMul(MatMul(a, b), c) -> MatMul(a, MatMul(b, c)), or back",
                   Exactness::Rounding,
                   {Op::MatMul},
                   reorder_products,
                   /*late=*/true});
}

}  // namespace onnxsmith::opt::arithmetic
