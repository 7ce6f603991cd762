// ONNX Runtime has three operators for attention. Attention includes the projections of one input,
// GroupQueryAttention is causal and shares key heads, and MultiHeadAttention takes the rest.
#include "emit/attention.h"

#include <algorithm>
#include <array>

#include "emit/floats.h"
#include "emit/layout.h"
#include "emit/normalization.h"
#include "opt/attention/cache.h"
#include "opt/attention/mask.h"
#include "opt/attention/rotary.h"
#include "opt/fusion/families.h"

namespace onnxsmith::opt::fusion {
namespace {

using attention::Block;
using attention::Heads;
using attention::View;
using Parts = std::array<Heads, 3>;

constexpr size_t kBiasInput = 3, kMaskInput = 5;

Parts parts_of(const Block& block) { return {block.query, block.key, block.value}; }

bool is_private_projection(const Heads& heads) {
  return heads.projection && heads.projection->is_private;
}

/// The providers differ in where the diagonal of an oblong matrix lies, and in what a row gives
/// whose earlier keys are all masked.
bool is_plainly_causal(const Block& block) {
  return block.causal && block.masks.empty() && block.query.length == block.key.length;
}

/// The addend of the scores, if any. The operators give NaN for a row of minus infinity, so where
/// the source gives zeros, the row is opened and `block` zeroes its result.
Value* attention_bias(Builder& b, Block& block, Value* query, Value* key) {
  if (!block.is_masked() || is_plainly_causal(block)) return nullptr;
  const emit::Attention a = {
      .query = query, .key = key, .mask = combined_mask(b, block), .causal = block.causal};
  Value* addend = a.mask;
  if (block.causal || block.zeroes_dead_rows) {
    const emit::AttentionBias bias = additive_bias(b, a);
    if (bias.live_rows != nullptr) block.add_row_factor(bias.live_rows);
    addend = bias.addend;
  } else if (addend->dtype() == DType::Bool) {
    addend =
        emit::where(b, addend, b.scalar_like(query, 0), b.scalar_like(query, -emit::kInfinite));
  }
  addend = emit::unsqueeze(b, addend, emit::axes_from(0, 4 - addend->rank()));
  return with_full_rows(b, addend, a);
}

ir::Attributes attributes_of(const Block& block) {
  ir::Attributes attributes = {{"num_heads", block.query.count},
                               {"scale", static_cast<float>(block.scale)}};
  if (is_plainly_causal(block)) attributes.set("unidirectional", 1);
  return attributes;
}

Value* weight_of(Builder& b, std::span<const Heads> parts) {
  return b.model().new_constant(joined_weights(parts),
                                parts[0].projection->product->input(1)->name);
}

/// On a CPU, Attention projects head by head, which pays only for a narrow input. Without a mask,
/// MultiHeadAttention works in tiles and needs less memory.
bool gains_from_projections(const Block& block) {
  constexpr int64_t kWidest = 256;
  return block.is_masked() && block.query.projection->weight.dims()[0] <= kWidest;
}

Outcome with_projections(Builder& b, Block block) {
  const Parts parts = parts_of(block);
  Value* x = block.query.projection->input.build(b);
  ir::Attributes attributes = attributes_of(block);
  if (block.value.size != block.query.size) {
    Ints widths;
    for (const Heads& part : parts) widths.push_back(part.count * part.size);
    attributes.set("qkv_hidden_sizes", widths);
  }
  const Values inputs = {
      x,       weight_of(b, parts),           b.constant(joined_biases(parts)), nullptr,
      nullptr, attention_bias(b, block, x, x)};
  return block.replace_by_token(b, contrib(b, "Attention", inputs, attributes)[0]);
}

/// Each part's input times its weight, without the bias.
Values products(Builder& b, std::span<const Heads> parts, const Provider& provider) {
  Values results;
  // On a CPU the Split of a packed product costs more than the packing saves.
  const bool packs = !provider.is_cpu() && share_input(parts.subspan(1));
  for (size_t i = 0; i < (packs ? 2 : 3); ++i) {
    Value* weight = weight_of(b, parts.subspan(i, packs && i == 1 ? 2 : 1));
    results.push_back(b.op(Op::MatMul, {parts[i].projection->input.build(b), weight}));
  }
  if (!packs) return results;
  const Values split = emit::split(
      b, results[1], 2, {parts[1].count * parts[1].size, parts[2].count * parts[2].size});
  return {results[0], split[0], split[1]};
}

Outcome multi_head(Builder& b, Block block, const Provider& provider) {
  const Parts parts = parts_of(block);
  const auto has_bias = [](const Heads& part) { return part.projection->bias.has_value(); };
  Values inputs;
  if (std::ranges::all_of(parts, is_private_projection)) {
    inputs = products(b, parts, provider);
    if (std::ranges::any_of(parts, has_bias)) inputs.push_back(b.constant(joined_biases(parts)));
  } else if (!block.key.lies_by_token() && !block.value.lies_by_token() &&
             block.key.size == block.value.size && !is_plainly_causal(block)) {
    inputs = {block.query.merged(b), block.key.by_head(b), block.value.by_head(b)};
  } else {
    inputs = {block.query.merged(b), block.key.merged(b), block.value.merged(b)};
  }
  inputs.resize(kMaskInput);
  inputs.push_back(attention_bias(b, block, inputs[0], inputs[1]));
  return block.replace_by_token(b,
                                contrib(b, "MultiHeadAttention", inputs, attributes_of(block))[0]);
}

bool fits_group_query(const Block& block) {
  const int64_t size = block.query.size;
  return block.key.count != block.query.count && is_plainly_causal(block) &&
         size == block.value.size && size % 8 == 0 && size <= 256;
}

Outcome group_query(Builder& b, const Block& block) {
  Value* query = block.query.merged(b);
  b.offer_size(query, 0);
  b.offer_size(query, 1);
  const Expr& length = block.query.length;
  Value* last_keys = emit::fill(b, b.integer(length - 1, DType::Int32), {block.batch});
  // An empty batch would crash the kernel, even in a model that only fails on one. The maximum of
  // nothing makes the total length negative, which it reports as an error first.
  Value* total = block.batch.is_constant()
                     ? b.integer(length, DType::Int32)
                     : emit::shifted(b, emit::reduce(b, Op::ReduceMax, last_keys, {0}, false), 1);
  const Values inputs = {
      query, block.key.merged(b), block.value.merged(b), nullptr, nullptr, last_keys, total};
  const ir::Attributes attributes = {{"num_heads", block.query.count},
                                     {"kv_num_heads", block.key.count},
                                     {"scale", static_cast<float>(block.scale)}};
  return block.replace_by_token(b, contrib(b, "GroupQueryAttention", inputs, attributes, 3)[0]);
}

/// With as many key heads as query heads. A cache is too long to copy for each of them.
Block ungrouped(Block block) {
  const int64_t group = block.query.count / block.key.count;
  if (group > 1 && block.key.length != block.query.length) {
    if (const auto folded = block.with_groups_as_queries()) return *folded;
  }
  block.key = block.key.repeated(group);
  block.value = block.value.repeated(group);
  return block;
}

}  // namespace

Outcome fuse_attention(Builder& b, Node& node, const Provider& provider) {
  const auto [found, refusal] = attention::recognize(node);
  if (!found) return refuse(refusal);
  if (fits_group_query(*found) && provider.runs("GroupQueryAttention", found->dtype())) {
    return group_query(b, *found);
  }
  if (!provider.runs("MultiHeadAttention", found->dtype())) return refuse(kNoKernel);
  // The standard operator is as fast with a mask, and has its own idea of a fully masked row.
  if (node.is(Op::Attention) && !found->masks.empty()) return no_match();

  const Block block = ungrouped(*found);
  const Parts parts = parts_of(block);
  if (share_input(parts) && std::ranges::all_of(parts, is_private_projection) &&
      (!provider.is_cpu() || gains_from_projections(block))) {
    return with_projections(b, block);
  }
  return multi_head(b, block, provider);
}

Outcome attach_cache(Builder& b, Node& node, const Provider& /*provider*/) {
  if (!is_contrib(node, "MultiHeadAttention") || node.inputs().size() > kMaskInput + 1 ||
      node.input(kBiasInput) != nullptr || node.attributes.integer("unidirectional", 0) != 0) {
    return no_match();
  }
  const auto cache = attention::find_cache(node);
  if (!cache) return no_match();
  const auto merged = [&](Value* x) {
    return View::of(x)
        .transposed(attention::kByToken)
        .build(b, {x->dim(0), x->dim(2), x->dim(1) * x->dim(3)});
  };
  const Values inputs = {node.input(0),   merged(cache->key.fresh),   merged(cache->value.fresh),
                         nullptr,         node.input(kMaskInput - 1), node.input(kMaskInput),
                         cache->key.past, cache->value.past};
  return cache->replace(node, contrib(b, "MultiHeadAttention", inputs, node.attributes, 3));
}

Outcome fuse_rotary_embedding(Builder& b, Node& node, const Provider& provider) {
  const auto [rotation, refusal] = attention::find_rotation(node);
  if (!rotation) return refuse(refusal);
  if (!provider.runs("RotaryEmbedding", node.output()->dtype())) return refuse(kNoKernel);
  Value* x = rotation->input(b);
  for (int64_t axis = 0; axis < x->rank(); ++axis) b.offer_size(x, axis);

  // The tables have a row for each position. One number says where the positions of all start.
  const Shape shape = rotation->cos.shape();
  const bool shared = only_repeats(rotation->cos.axes[0]) && only_repeats(rotation->sin.axes[0]);
  const Expr rows = shared ? shape[1] : shape[0] * shape[1];
  const auto table = [&](View view) {
    if (shared) view.axes[0].clear();
    return view.build(b, {rows, shape[2]});
  };
  Value* positions =
      shared ? b.ints({0}) : emit::reshape(b, emit::iota(b, rows), {shape[0], shape[1]});
  ir::Attributes attributes = {{"num_heads", rotation->x.count}};
  if (rotation->interleaved) attributes.set("interleaved", 1);
  const Values inputs = {x, positions, table(rotation->cos), table(rotation->sin)};
  return rotation->replace(b, contrib(b, "RotaryEmbedding", inputs, attributes)[0]);
}

}  // namespace onnxsmith::opt::fusion
