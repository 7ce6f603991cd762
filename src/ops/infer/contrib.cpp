// ONNX Runtime's fused attention, norms and activations.
#include "ops/infer/contrib.h"

#include <algorithm>
#include <array>
#include <utility>

namespace onnxsmith::ops {
namespace {

void infer_like_input(Inference& in) { in.set_shape(in.input(0).type.shape); }

void infer_attention(Inference& in) {
  const Shape x = in.shape_of_rank(0, 3);
  const Ints widths = in.attributes.integers("qkv_hidden_sizes");
  const Expr width = widths.size() == 3 ? widths[2] : sym::floor_div(in.shape_of_rank(1, 2)[1], 3);
  in.set_shape(Shape{x[0], x[1], width});
  in.set(1, in.dtype());
}

void infer_multi_head_attention(Inference& in) {
  constexpr size_t kPastKey = 6, kPastLength = 8;
  for (size_t i = 0; i < 3; ++i) in.set(i, in.dtype());
  const Shape* query = in.shape(0, 3);
  if (query == nullptr) return;
  const int64_t heads = in.attributes.integer("num_heads", 0);
  // Packed parts all have one size.
  Expr width = query->size() == 5 ? query->back() * heads : query->back();
  if (in.has(2)) {
    const Shape* value = in.shape(2, 3, 4);
    width = value == nullptr ? Expr::unknown() : value->back() * (value->size() == 4 ? heads : 1);
  }
  in.set_shape(Shape{(*query)[0], (*query)[1], width});
  if (!in.has(1) || !in.has(kPastKey) || in.has(kPastLength)) return;
  const Shape* key = in.shape(1);
  if (key == nullptr || key->size() != 3) return;
  for (const size_t i : {0, 1}) {
    Shape present = in.shape_of_rank(kPastKey + i, 4);
    present[2] = present[2] + (*key)[1];
    in.set(1 + i, in.dtype(), std::move(present));
  }
}

void infer_group_query_attention(Inference& in) {
  Shape shape = in.shape_of_rank(0, 3);
  if (!in.has(1)) {
    const Expr heads = in.attributes.integer("num_heads", 0);
    const Expr key_heads = in.attributes.integer("kv_num_heads", 0);
    shape[2] = sym::floor_div(shape[2], heads + 2 * key_heads) * heads;
  }
  in.set_shape(std::move(shape));
  for (const size_t i : {1, 2}) in.set(i, in.dtype(in.has(3) ? 3 : 0));
}

void infer_skip_norm(Inference& in) {
  infer_like_input(in);
  in.set(3, in.dtype(), in.input(0).type.shape);
}

void infer_embedding_norm(Inference& in) {
  const Shape ids = in.shape_of_rank(0, 2);
  const Shape shape = {ids[0], ids[1], in.shape_of_rank(2, 2)[1]};
  in.set(0, in.dtype(2), shape);
  in.set(1, DType::Int32, Shape{ids[0]});
  in.set(2, in.dtype(2), shape);
}

constexpr auto kRules = std::to_array<std::pair<std::string_view, Rule>>({
    {"Attention", infer_attention},
    {"BiasGelu", infer_like_input},
    {"EmbedLayerNormalization", infer_embedding_norm},
    {"FastGelu", infer_like_input},
    {"Gelu", infer_like_input},
    {"GroupQueryAttention", infer_group_query_attention},
    {"MultiHeadAttention", infer_multi_head_attention},
    {"QuickGelu", infer_like_input},
    {"RotaryEmbedding", infer_like_input},
    {"SkipLayerNormalization", infer_skip_norm},
    {"SkipSimplifiedLayerNormalization", infer_skip_norm},
});

}  // namespace

bool infer_contrib(Inference& in) {
  if (!in.node.is(Op::Other) || in.node.domain != "com.microsoft") return false;
  const auto found =
      std::ranges::find(kRules, in.node.op_type, &decltype(kRules)::value_type::first);
  if (found == kRules.end() || ir::find_function(in.node) != nullptr) return false;
  found->second(in);
  return true;
}

}  // namespace onnxsmith::ops
