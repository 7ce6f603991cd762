// Matrix products: what Gemm can do in the same node, and products that can be one.
#include "opt/algebra/gemm.h"

#include <algorithm>
#include <cmath>

#include "emit/floats.h"
#include "emit/layout.h"
#include "opt/algebra/formula.h"
#include "opt/algebra/layers.h"
#include "tensor/recipes.h"

namespace onnxsmith::opt::algebra {
namespace {

bool is_matrix(const Value* value) { return value->has_shape() && value->rank() == 2; }

/// A Gemm, or a MatMul that could be one.
bool multiplies_matrices(const Node* node) {
  if (node == nullptr || !(node->is(Op::Gemm) || node->is(Op::MatMul))) return false;
  return is_matrix(node->input(0)) && is_matrix(node->input(1)) &&
         is_float(node->input(0)->dtype());
}

/// Runtimes have integer kernels for a MatMul of a dequantized weight, but few for such a Gemm.
bool must_stay_matmul(const Node& product) {
  return product.is(Op::MatMul) && is_dequantized(product.input(1));
}

bool broadcasts_to(const Value* addend, const Value* matrix) {
  if (!addend->has_shape() || !is_matrix(matrix) || addend->rank() > 2) return false;
  for (int64_t axis = -addend->rank(); axis < 0; ++axis) {
    if (addend->dim(axis) != 1 && addend->dim(axis) != matrix->dim(axis)) return false;
  }
  return true;
}

void set_flag(ir::Attributes& attributes, std::string_view name, bool value) {
  attributes.erase(name);
  if (value) attributes.set(name, 1);
}

Outcome merge_add_into_gemm(Builder& b, Node& node) {
  Outcome outcome = no_match();
  for (const auto& [value, addend] : either_order(node)) {
    const Node* product = value->producer();
    if (!multiplies_matrices(product) || product->input(2) != nullptr) continue;
    if (value->only_reader() == nullptr) {
      outcome = refuse("something else reads the product");
    } else if (must_stay_matmul(*product)) {
      outcome = refuse(kWeightIsDequantized);
    } else if (!broadcasts_to(addend, value)) {
      outcome = refuse("the addend may broadcast the product");
    } else {
      ir::Attributes attributes = product->attributes;
      attributes.erase("beta");
      return replace(node,
                     b.op(Op::Gemm, {product->input(0), product->input(1), addend}, attributes));
    }
  }
  return outcome;
}

bool swaps_axes(const Node* transpose) {
  return transpose != nullptr && ops::permutation(*transpose) == Ints{1, 0};
}

Outcome merge_transpose_into_gemm(Builder& b, Node& node) {
  if (!multiplies_matrices(&node)) return no_match();
  Values inputs = node.inputs();
  ir::Attributes attributes = node.attributes;
  for (const size_t side : {0, 1}) {
    const Node* transpose = inputs[side]->producer(Op::Transpose);
    if (!swaps_axes(transpose)) continue;
    const std::string_view flag = side == 0 ? "transA" : "transB";
    inputs[side] = transpose->input(0);
    set_flag(attributes, flag, attributes.integer(flag, 0) == 0);
  }
  if (inputs == node.inputs()) return no_match();
  if (must_stay_matmul(node)) return refuse(kWeightIsDequantized);
  if (node.input(2) == nullptr && b.opset() < 11) inputs.push_back(b.scalar_like(inputs[0], 0));
  return replace(node, b.op(Op::Gemm, inputs, attributes));
}

Outcome transpose_gemm(Builder& b, Node& node) {
  const Node* product = node.input(0)->producer();
  if (!multiplies_matrices(product) || !swaps_axes(&node) || !node.input(0)->only_reader()) {
    return no_match();
  }
  if (product->input(2) != nullptr || b.opset() < 11) return no_match();
  if (product->input(1)->constant() || is_dequantized(product->input(1))) {
    return refuse("runtimes prepare a weight only as the second factor");
  }
  ir::Attributes attributes = product->attributes;
  set_flag(attributes, "transA", product->attributes.integer("transB", 0) == 0);
  set_flag(attributes, "transB", product->attributes.integer("transA", 0) == 0);
  return replace(node, b.op(Op::Gemm, {product->input(1), product->input(0)}, attributes));
}

/// A float32 scale with no other reader. In half precision, where it stands keeps values in range.
std::optional<Line> as_movable_scale(const Node* node) {
  const auto step = as_step(node);
  if (!step || step->intercept != 0 || step->x->dtype() != DType::Float32) return std::nullopt;
  return is_moderate({&step->slope, 1}, DType::Float32) ? step : std::nullopt;
}

Outcome merge_scale_into_gemm(Builder& b, Node& node) {
  const auto step = as_movable_scale(&node);
  const Node* gemm = step ? sole_producer(step->x, Op::Gemm) : nullptr;
  if (gemm == nullptr || step->slope == 0) return no_match();
  if (is_dequantized(gemm->input(1))) return refuse(kWeightIsDequantized);
  ir::Attributes attributes = gemm->attributes;
  attributes.set("alpha", static_cast<float>(attributes.real("alpha", 1) * step->slope));
  if (gemm->input(2) != nullptr) {
    attributes.set("beta", static_cast<float>(attributes.real("beta", 1) * step->slope));
  }
  return replace(node, b.op(Op::Gemm, gemm->inputs(), attributes));
}

Outcome merge_matmul_scales(Builder& b, Node& node) {
  const auto scale_of = [&](size_t side) {
    const Value* factor = node.input(side);
    const auto step = factor->only_reader() ? as_movable_scale(factor->producer()) : std::nullopt;
    return step && !ends_formula(*factor->producer()) ? step : std::nullopt;
  };
  const auto left = scale_of(0);
  const auto right = scale_of(1);
  if (!left || !right) return no_match();
  return replace(node,
                 b.copy(node, {emit::scaled(b, left->x, left->slope * right->slope), right->x}));
}

/// ONNX Runtime fuses a batched MatMul and its Add with what follows; a Split would cost more.
std::optional<Layer> as_cheap_to_merge(Node& node) {
  const auto layer = as_mergeable_product(node);
  return layer && layer->bias_node != nullptr && !is_matrix(node.input(0)) ? std::nullopt : layer;
}

Outcome merge_sibling_products(Builder&, Node& node) {
  Value* x = node.input(0);
  if (x->uses().size() < 2 || x->constant() || !as_cheap_to_merge(node)) return no_match();
  std::vector<Layer> siblings;
  for (const ir::Use& use : x->uses()) {
    if (use.index != 0 || &use.node->graph() != &node.graph()) continue;
    if (const auto layer = as_cheap_to_merge(*use.node)) siblings.push_back(*layer);
  }
  if (siblings.size() < 2) return no_match();
  if (siblings.size() == 2) return refuse("a Split would save no node");
  return merge_products(siblings);
}

}  // namespace

std::optional<Layer> as_mergeable_product(Node& node) {
  if (!node.is(Op::MatMul) && !node.is(Op::Gemm)) return std::nullopt;
  if (!node.input(1)->constant() || node.input(1)->uses().size() > 1) return std::nullopt;
  if (node.attributes.integer("transA", 0) != 0 || node.attributes.real("alpha", 1) != 1) {
    return std::nullopt;
  }
  const auto layer = as_layer_with_bias(node);
  return layer && Weight::of(*layer) && bias_values(*layer) ? layer : std::nullopt;
}

Outcome merge_products(std::vector<Layer> siblings) {
  std::sort(siblings.begin(), siblings.end(),
            [](const Layer& a, const Layer& b) { return a.node->precedes(*b.node); });

  Value* x = siblings.front().node->input(0);
  bool biased = false;
  std::vector<Tensor> matrices;
  Doubles biases;
  ir::Shape sizes;
  for (const Layer& layer : siblings) {
    matrices.push_back(Weight::of(layer)->as_matrix());
    const Doubles bias = *bias_values(layer);
    biases.insert(biases.end(), bias.begin(), bias.end());
    biased |= layer.bias() != nullptr;
    sizes.emplace_back(layer.channels);
  }
  Builder b(*siblings.front().node);
  Value* weight =
      b.model().new_constant(tensor::concat(matrices, 1), siblings.front().weight()->name);
  Value* all = b.op(Op::MatMul, {x, weight});
  if (biased) {
    all = emit::add(b, all,
                    b.constant(Tensor::from_doubles(x->dtype(), {std::ssize(biases)}, biases)));
  }
  const Values parts = emit::split(b, all, -1, sizes);
  Outcome outcome;
  for (size_t i = 0; i < parts.size(); ++i)
    outcome.patch.push_back({siblings[i].output(), parts[i]});
  return outcome;
}

void add_gemm_rules(Rules& rules) {
  constexpr Exactness kRounding = Exactness::Rounding;
  rules.insert(rules.end(), {{"merge_add_into_gemm",
                              "MatMul(a, b) + c -> Gemm(a, b, c) for matrices",
                              kRounding,
                              {Op::Add},
                              merge_add_into_gemm},
                             {"merge_transpose_into_gemm",
                              "Gemm(Transpose(a), b) -> Gemm<transA>(a, b); also b, and MatMul",
                              kRounding,
                              {Op::Gemm, Op::MatMul},
                              merge_transpose_into_gemm},
                             {"transpose_gemm",
                              "Transpose(Gemm(a, b)) -> Gemm<transA, transB>(b, a)",
                              kRounding,
                              {Op::Transpose},
                              transpose_gemm},
                             {"merge_scale_into_gemm",
                              "Gemm(a, b, c) * s -> Gemm<alpha, beta>(a, b, c)",
                              kRounding,
                              {Op::Mul, Op::Div, Op::Neg},
                              merge_scale_into_gemm},
                             {"merge_matmul_scales",
                              "MatMul(a * s, b * t) -> MatMul(a * (s * t), b)",
                              kRounding,
                              {Op::MatMul},
                              merge_matmul_scales},
                             {"merge_sibling_products",
                              "MatMul(x, u), MatMul(x, v), ... -> Split(MatMul(x, [u v ...]))",
                              kRounding,
                              {Op::MatMul, Op::Gemm},
                              merge_sibling_products,
                              /*late=*/true}});
}

}  // namespace onnxsmith::opt::algebra
