#include "opt/fusion/rules.h"

#include "opt/attention/block.h"
#include "opt/attention/sizes.h"
#include "opt/fusion/families.h"

namespace onnxsmith::opt {

void add_fusion_rules(std::vector<rewrite::Rule>& rules, std::string_view provider_name) {
  using namespace fusion;
  const Provider provider(provider_name);
  const auto add = [&](std::string_view name, std::string_view summary, std::vector<Op> roots,
                       Outcome (*apply)(Builder&, Node&, const Provider&)) {
    rules.push_back({.name = name,
                     .summary = summary,
                     .exactness = Exactness::Rounding,
                     .roots = std::move(roots),
                     .apply = [=](Builder& b, Node& node) { return apply(b, node, provider); },
                     .phase = rewrite::Phase::Fuse});
  };
  rules.push_back({"ort_attention_sizes",
                   "Reshape or Shape in an attention block -> from the sizes of the inputs",
                   Exactness::Exact,
                   {Op::Reshape, Op::Shape},
                   attention::settle_sizes});
  const std::vector<Op> norms = {Op::LayerNormalization,
                                 Op::RMSNormalization,
                                 Op::CompositeLayerNorm,
                                 Op::CompositeRmsNorm,
                                 Op::Div,
                                 Op::Mul};
  add("ort_attention", "an attention block -> Attention, MultiHeadAttention or GroupQueryAttention",
      attention::block_roots(), fuse_attention);
  add("ort_cache", "MultiHeadAttention of Concat(past, new) -> the same with a past", {Op::Other},
      attach_cache);
  add("ort_rotary_embedding", "x * cos + turned(x) * sin -> RotaryEmbedding", {Op::Add, Op::Concat},
      fuse_rotary_embedding);
  add("ort_embedding_norm", "LayerNorm(a sum of embeddings) -> EmbedLayerNormalization", norms,
      fuse_embedding_norm);
  add("ort_skip_norm", "Norm(x + bias + skip) -> SkipLayerNormalization, or its RMS form", norms,
      fuse_skip_norm);
  add("ort_avoid_skip_norm", "LayerNorm(Add) -> LayerNorm(Sum), which a CPU runs faster", norms,
      avoid_skip_norm);
  add("ort_avoid_group_norm", "GroupNormalization -> InstanceNormalization between Reshapes",
      {Op::GroupNormalization, Op::CompositeGroupNorm}, avoid_group_norm);
  add("ort_gelu", "GELU(x + bias) -> Gelu, BiasGelu or FastGelu",
      {Op::Gelu, Op::CompositeGelu, Op::Mul, Op::Div}, fuse_gelu);
  add("ort_quick_gelu", "x * Sigmoid(x * a) -> QuickGelu", {Op::Mul}, fuse_quick_gelu);
}

std::vector<std::string> rules_against_fusion(std::string_view provider_name) {
  const fusion::Provider provider(provider_name);
  std::vector<std::string> names = {"fuse_group_norm"};
  // The fused operators add the biases that this would put into Gemms.
  if (provider.is_cpu() || provider.is_cuda()) names.emplace_back("flatten_linear_layers");
  if (provider.is_cpu()) names.insert(names.end(), {"merge_sibling_products", "pack_projections"});
  return names;
}

}  // namespace onnxsmith::opt
