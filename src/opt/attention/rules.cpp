// The standard operators, where the opset has them. Elsewhere a block stays as it is written.
#include "opt/attention/rules.h"

#include <algorithm>
#include <cmath>

#include "emit/arithmetic.h"
#include "emit/attention.h"
#include "ops/composites.h"
#include "opt/algebra/formula.h"
#include "opt/algebra/gemm.h"
#include "opt/attention/cache.h"
#include "opt/attention/mask.h"
#include "opt/attention/rotary.h"
#include "opt/attention/sizes.h"
#include "opt/attention/window.h"

namespace onnxsmith::opt::attention {
namespace {

bool can_merge_heads(const Block& block) {
  return block.query.lies_by_token() && block.key.lies_by_token() && block.value.lies_by_token();
}

/// Whether the operator could do more of what the nodes around it do.
bool can_absorb_more(const Node& node, const Block& block) {
  if (node.input(ops::kAttentionMaskInput) != nullptr && block.masks.empty()) return true;
  if (node.input(0)->rank() == 3) return false;
  return can_merge_heads(block) || node.input(1)->dim(1) != block.key.count;
}

/// ONNX Runtime's kernel fails on an empty axis. An input's own size is taken not to be 0, or no
/// model with a dynamic size could have the operator.
bool may_be_empty(const Block& block) {
  return std::ranges::any_of(
      Shape{block.batch, block.query.length, block.key.length}, [&](const Expr& size) {
        std::vector<sym::Binding> positive;
        for (const Expr& symbol : size.symbols()) {
          const auto source = block.output->graph()->model().source(symbol);
          if (!source || source->value->producer() != nullptr || symbol.range().min != 0) continue;
          positive.push_back({symbol, Expr::unknown({.min = 1})});
        }
        return !size.presumed_positive() && sym::substitute(size, positive).range().min < 1;
      });
}

Outcome fuse_attention(Builder& b, Node& node) {
  if (!algebra::can_fuse(b, Op::Attention, node.output()->dtype())) return no_match();
  auto [block, refusal] = recognize(node);
  if (!block) return refuse(refusal);
  if (node.is(Op::Attention) && !can_absorb_more(node, *block)) return no_match();
  if (block->softmax != nullptr && may_be_empty(*block))
    return refuse("a size may be 0 although no input is empty");

  const bool merged = can_merge_heads(*block);
  const auto build = [&](const Heads& heads) {
    return merged ? heads.merged(b) : heads.by_head(b);
  };
  const emit::Attention a = {.query = build(block->query),
                             .key = build(block->key),
                             .value = build(block->value),
                             .mask = combined_mask(b, *block)};
  Values inputs = {a.query, a.key, a.value};
  if (a.mask != nullptr) {
    inputs.push_back(node.is(Op::Attention) ? with_full_rows(b, a.mask, a) : native_mask(b, a));
    // The operator gives zeros for a row that sees nothing. 0 / 0 brings the source's NaN back.
    Value* live = block->zeroes_dead_rows ? nullptr : additive_bias(b, a).live_rows;
    if (live != nullptr) block->add_row_factor(emit::div(b, live, live));
  }
  ir::Attributes attributes;
  if (merged)
    attributes = {{"q_num_heads", block->query.count}, {"kv_num_heads", block->key.count}};
  if (block->causal) attributes.set("is_causal", 1);
  if (!algebra::is_near(block->scale, 1 / std::sqrt(block->query.size), DType::Float32)) {
    attributes.set("scale", static_cast<float>(block->scale));
  }
  Value* result = b.op(Op::Attention, inputs, attributes);
  return merged ? block->replace_by_token(b, result) : block->replace_by_head(b, result);
}

Outcome settle_attention_sizes(Builder& b, Node& node) {
  return b.supports(Op::Attention, DType::Float32) ? settle_sizes(b, node) : no_match();
}

/// Whether ONNX's own inference, which does not follow computed shapes, finds the last size.
bool has_evident_width(const Value* value) {
  constexpr int kMostSteps = 4;
  for (int step = 0; step < kMostSteps && value != nullptr; ++step) {
    const Node* node = value->producer();
    if (node == nullptr) return true;
    if (node->is(Op::MatMul)) return node->input(1)->producer() == nullptr;
    if (node->is(Op::Reshape)) {
      const Ints target = ops::constant_ints(node->input(1)).value_or(Ints());
      return !target.empty() && target.back() > 0;
    }
    if (node->is(Op::Add) || node->is(Op::Mul)) {
      value = node->input(node->input(0)->constant() != nullptr ? 1 : 0);
    } else {
      value = node->is(Op::Split) || node->is(Op::Slice) ? node->input(0) : nullptr;
    }
  }
  return false;
}

// Otherwise that inference takes the result's width to be 0, and the model does not load.
Outcome state_value_width(Builder& b, Node& node) {
  Values inputs = node.inputs();
  const Value* value = node.input(2);
  if (value == nullptr || !value->has_shape() || value->rank() != 3 || has_evident_width(value))
    return no_match();
  const int64_t width = value->dim(2).constant().value_or(0);
  if (width == 0) return no_match();
  inputs[2] = b.op(Op::Reshape, {inputs[2], b.ints({0, 0, width})});
  return replace(node, b.copy(node, inputs));
}

Outcome attach_cache(Builder& b, Node& node) {
  const auto cache = node.inputs().size() <= 4 ? find_cache(node) : std::nullopt;
  if (!cache) return no_match();
  if (node.attributes.integer("is_causal", 0) != 0 || has_window(node))
    return refuse("a cache moves the diagonal");
  const Values inputs = {node.input(0),      cache->key.fresh,
                         cache->value.fresh, node.input(ops::kAttentionMaskInput),
                         cache->key.past,    cache->value.past};
  return cache->replace(node, b.op(Op::Attention, inputs, node.attributes, 3));
}

Outcome fuse_rotary_embedding(Builder& b, Node& node) {
  if (!algebra::can_fuse(b, Op::RotaryEmbedding, node.output()->dtype())) return no_match();
  const auto [rotation, refusal] = find_rotation(node);
  if (!rotation) return refuse(refusal);
  Value* x = rotation->input(b);
  ir::Attributes attributes;
  if (x->rank() == 3) attributes.set("num_heads", rotation->x.count);
  if (rotation->interleaved) attributes.set("interleaved", 1);
  const Values inputs = {x, rotation->cos.build(b), rotation->sin.build(b)};
  return rotation->replace(b, b.op(Op::RotaryEmbedding, inputs, attributes));
}

Outcome pack_projections(Builder&, Node& node) {
  const auto block = recognize(node).block;
  if (!block || !block->value.projection) return no_match();
  const Node& of_values = *block->value.projection->product;
  std::vector<algebra::Layer> layers;
  for (const Heads* heads : {&block->query, &block->key, &block->value}) {
    Node* product = heads->projection ? heads->projection->product : nullptr;
    if (product == nullptr || product->input(0) != of_values.input(0) ||
        &product->graph() != &of_values.graph() ||
        std::ranges::count(layers, product, &algebra::Layer::node) > 0) {
      continue;
    }
    if (const auto layer = algebra::as_mergeable_product(*product)) layers.push_back(*layer);
  }
  return layers.size() < 2 ? no_match() : algebra::merge_products(layers);
}

}  // namespace
}  // namespace onnxsmith::opt::attention

namespace onnxsmith::opt {

void add_attention_rules(std::vector<rewrite::Rule>& rules) {
  const auto add = [&](std::string_view name, std::string_view summary, Exactness exactness,
                       std::vector<Op> roots, Outcome (*apply)(Builder&, Node&),
                       rewrite::Phase phase = rewrite::Phase::Fuse) {
    rules.push_back({name, summary, exactness, std::move(roots), apply, false, phase});
  };
  rules.push_back(
      {"pack_projections", "the projections of an attention block's one input -> Split(MatMul)",
       Exactness::Rounding, attention::block_roots(), attention::pack_projections, /*late=*/true});
  add("fuse_attention", "Softmax(q k^T * scale + mask) v -> Attention(q, k, v, mask)",
      Exactness::Rounding, attention::block_roots(), attention::fuse_attention);
  add("settle_attention_sizes",
      "Reshape or Shape in an attention block -> from the sizes of the inputs", Exactness::Exact,
      {Op::Reshape, Op::Shape}, attention::settle_attention_sizes, rewrite::Phase::Simplify);
  add("state_value_width", "Attention(q, k, v) -> with a Reshape that tells ONNX how wide v is",
      Exactness::Exact, {Op::Attention}, attention::state_value_width, rewrite::Phase::Target);
  add("attach_cache", "Attention(q, Concat(past, k), Concat(past, v)) -> Attention with a past",
      Exactness::Rounding, {Op::Attention}, attention::attach_cache);
  add("fuse_rotary_embedding", "x * cos + turned(x) * sin -> RotaryEmbedding(x, cos, sin)",
      Exactness::Rounding, {Op::Add, Op::Concat}, attention::fuse_rotary_embedding);
}

}  // namespace onnxsmith::opt
