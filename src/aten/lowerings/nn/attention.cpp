#include "emit/attention.h"

#include "aten/lowerings/nn/common.h"
#include "aten/lowerings/nn/families.h"
#include "aten/promotion.h"
#include "base/error.h"
#include "emit/activation.h"
#include "emit/dropout.h"
#include "emit/floats.h"
#include "emit/layout.h"
#include "emit/normalization.h"

namespace onnxsmith::aten {
namespace {

using emit::Attention;
using emit::AttentionWeights;

// Repeats each head of a key or value for the query heads that share it.
Value* with_all_heads(Builder& b, Value* x, const Value* query) {
  if (x->rank() < 3 || query->rank() < 3) return x;
  const Expr& heads = query->dim(-3);
  if (x->dim(-3) == heads || x->dim(-3) == 1) return x;
  Shape shape = x->shape();
  Shape repeated = shape;
  repeated.insert(repeated.end() - 2, floor_div(heads, x->dim(-3)));
  shape[shape.size() - 3] = heads;
  return reshape(b, expand(b, unsqueeze(b, x, {-3}), repeated), shape);
}

Attention operands_of(Builder& b, const Call& call) {
  Attention a = {.query = call.tensor("query"),
                 .key = call.tensor("key"),
                 .value = call.tensor("value"),
                 .mask = call.optional_tensor(call.has("attn_bias") ? "attn_bias" : "attn_mask"),
                 .causal = call.flag("is_causal", false)};
  for (const Value* x : {a.query, a.key, a.value}) require_rank(x, 2, INT64_MAX);
  const DType dtype = a.query->dtype();
  if (call.has("scale")) a.scale = to_tensor(b, call["scale"], dtype);
  if (a.mask != nullptr && a.mask->dtype() != DType::Bool) a.mask = cast(b, a.mask, dtype);
  return a;
}

// The fused kernels take grouped heads without being told.
bool may_group(const Call& call) { return call.flag("enable_gqa", is_named(call, "flash")); }

Attention ungrouped(Builder& b, const Call& call, Attention a) {
  if (!may_group(call)) return a;
  a.key = with_all_heads(b, a.key, a.query);
  a.value = with_all_heads(b, a.value, a.query);
  return a;
}

bool groups_evenly(const Attention& a) {
  return a.query->rank() >= 3 && a.key->rank() >= 3 && a.value->rank() >= 3 &&
         a.key->dim(-3) == a.value->dim(-3) && sym::exact_div(a.query->dim(-3), a.key->dim(-3));
}

Value* dropped_weights(Builder& b, const Call& call, const Attention& a) {
  const AttentionWeights weighed = attention_weights(b, a);
  Value* weights = weighed.without_dead_rows(b, weighed.weights);
  const double ratio = call.real("dropout_p", 0);
  return ratio == 0 ? weights : training_dropout(b, weights, ratio).values;
}

Value* attend(Builder& b, const Call& call) {
  const Attention given = operands_of(b, call);
  const bool drops = call.real("dropout_p", 0) != 0;
  const Attention a = groups_evenly(given) && !drops ? given : ungrouped(b, call, given);
  if (!drops) return attention(b, a);
  return b.op(Op::MatMul, {dropped_weights(b, call, a), a.value});
}

Datum lower_attention(Builder& b, const Call& call) { return attend(b, call); }

Datum lower_attention_math(Builder& b, const Call& call) {
  if (call.has("dropout_mask")) unsupported("dropout_mask is only for PyTorch's own tests");
  const Attention a = ungrouped(b, call, operands_of(b, call));
  Value* weights = dropped_weights(b, call, a);
  return Values{b.op(Op::MatMul, {weights, a.value}), weights};
}

Datum lower_attention_for_cpu(Builder& b, const Call& call) {
  const AttentionWeights weighed = attention_weights(b, ungrouped(b, call, operands_of(b, call)));
  Value* total = reduce(b, Op::ReduceLogSumExp, weighed.scores, {-1}, true);
  total = squeeze(b, weighed.without_dead_rows(b, total), {-1});
  return Values{attend(b, call), to_working_type(b, total)};
}

// Their other results are state for the backward pass, in layouts of the GPU's kernels.
template <size_t Results>
Datum lower_attention_for_gpu(Builder& b, const Call& call) {
  Values results(Results, nullptr);
  results[0] = attend(b, call);
  return results;
}

// In these operators a mask's true, or its non-zero, blocks. Type 1 is [batch, keys].
Value* allowed_keys(Builder& b, const Call& call) {
  if (!call.has("mask")) return nullptr;
  Value* allowed = logical_not(b, cast(b, call.tensor("mask"), DType::Bool));
  const bool of_keys = call.integer("mask_type", 0) == 1 && allowed->rank() == 2;
  return of_keys ? unsqueeze(b, allowed, {1, 2}) : allowed;
}

struct MultiHead {
  Value* output;
  Attention heads;
};

MultiHead multi_head(Builder& b, const Call& call, const Values& inputs, int64_t head_count) {
  const Expr width = call.size("embed_dim");
  const Shape thirds(3, width);
  const bool to_itself = inputs[0] == inputs[1] && inputs[1] == inputs[2];
  Value* weight = call.tensor("qkv_weight");
  Value* bias = call.tensor("qkv_bias");
  Values parts =
      split(b, to_itself ? linear(b, inputs[0], weight, bias) : weight, to_itself ? 2 : 0, thirds);
  for (size_t i = 0; i < parts.size(); ++i) {
    require_rank(inputs[i], 3, 3);
    if (!to_itself) parts[i] = linear(b, inputs[i], parts[i], split(b, bias, 0, thirds)[i]);
    const Shape shape = {inputs[i]->dim(0), inputs[i]->dim(1), head_count,
                         floor_div(width, head_count)};
    parts[i] = swap_axes(b, reshape(b, parts[i], shape), 1, 2);
  }
  const Attention heads = {parts[0], parts[1], parts[2], allowed_keys(b, call)};
  Value* merged = reshape(b, swap_axes(b, attention(b, heads), 1, 2), inputs[0]->shape());
  return {linear(b, merged, call.tensor("proj_weight"), call.tensor("proj_bias")), heads};
}

Datum lower_multi_head_attention(Builder& b, const Call& call) {
  const Values inputs = {call.tensor("query"), call.tensor("key"), call.tensor("value")};
  const MultiHead result = multi_head(b, call, inputs, call.integer("num_head"));
  if (!call.flag("need_weights", true)) return Values{result.output, nullptr};
  Value* weights = dropped_weights(b, call, result.heads);
  if (call.flag("average_attn_weights", true)) {
    weights = reduce(b, Op::ReduceMean, weights, {1}, false);
  }
  return Values{result.output, weights};
}

Datum lower_encoder_layer(Builder& b, const Call& call) {
  const auto parameter = [&](std::string_view kind, int index) {
    return call.tensor(formatted("{}_{}", kind, index));
  };
  const auto norm = [&](Value* x, int index) {
    return layer_norm(b, x, -1, parameter("norm_weight", index), parameter("norm_bias", index),
                      call.real("eps"));
  };
  const auto dense = [&](Value* x, int index) {
    return linear(b, x, parameter("ffn_weight", index), parameter("ffn_bias", index));
  };
  const bool norm_first = call.flag("norm_first", false);

  Value* x = call.tensor("src");
  const Values inputs(3, norm_first ? norm(x, 1) : x);
  x = add(b, x, multi_head(b, call, inputs, call.integer("num_heads")).output);
  if (!norm_first) x = norm(x, 1);
  Value* hidden = dense(norm_first ? norm(x, 2) : x, 1);
  hidden = call.flag("use_gelu", false) ? gelu(b, hidden, "none") : relu(b, hidden);
  x = add(b, x, dense(hidden, 2));
  return norm_first ? x : norm(x, 2);
}

}  // namespace

void register_attention(Registry& registry) {
  registry.add("aten.scaled_dot_product_attention", lower_attention);
  registry.add("aten._scaled_dot_product_attention_math", lower_attention_math);
  registry.add("aten._scaled_dot_product_flash_attention_for_cpu", lower_attention_for_cpu);
  registry.add("aten._scaled_dot_product_efficient_attention", lower_attention_for_gpu<4>);
  registry.add("aten._scaled_dot_product_cudnn_attention", lower_attention_for_gpu<9>);
  registry.add("aten._native_multi_head_attention", lower_multi_head_attention);
  registry.add("aten._transformer_encoder_layer_fwd", lower_encoder_layer);
}

}  // namespace onnxsmith::aten
