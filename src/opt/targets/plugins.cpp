// The plugins' limits, and the rules for attention.
#include "opt/targets/plugins.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/text.h"
#include "emit/array.h"
#include "emit/layout.h"
#include "emit/plugins.h"
#include "opt/attention/block.h"

namespace onnxsmith::opt::targets {
namespace {

using attention::Block;
using attention::Heads;
using emit::Array;
using ops::Plugin;

constexpr int64_t kLargestBatch = 32;
constexpr int64_t kMostKeys = 128;
constexpr int64_t kLargestHead = 256;
constexpr int64_t kLargestHeadOnTuring = 128;
constexpr int kTuring = 75;
constexpr std::array kProcessors = {kTuring, 80, 86, 89};
constexpr std::array<int64_t, 8> kHeadSizes = {16, 32, 40, 64, 80, 128, 160, 256};
constexpr std::array<int64_t, 11> kChannels = {128,  256,  320,  512,  640,  960,
                                               1280, 1920, 2560, 5120, 10240};

bool may_be_among(const Expr& size, std::span<const int64_t> allowed) {
  return !size.is_constant() || std::ranges::count(allowed, *size.constant()) > 0;
}

/// Nothing if an input does not have the plugin's rank.
std::optional<PluginSizes> sizes_of(const Node& node, Plugin plugin) {
  const Value* x = node.input(plugin == Plugin::CrossAttention ? 1 : 0);
  const int64_t rank = plugin == Plugin::LayerNorm ? 3 : plugin == Plugin::GroupNorm ? 4 : 5;
  if (!x->has_shape()) {
    return PluginSizes{Expr::unknown(), Expr::unknown(), Expr::unknown(), Expr::unknown()};
  }
  if (x->rank() != rank) return std::nullopt;
  return PluginSizes{
      .batch = x->dim(0), .channels = x->dim(1), .keys = x->dim(1), .head_size = x->dim(-1)};
}

/// [batch, length, heads, parts, size]
Array pack(Builder& b, std::span<const Heads> parts) {
  if (attention::share_input(parts)) return {b, attention::pack_by_head(b, parts)};
  Values slices;
  for (const Heads& part : parts) slices.push_back(emit::unsqueeze(b, part.by_token(b), {3}));
  return {b, emit::concat(b, slices, 3)};
}

/// Attention among one sequence is fMHA_V2's alone. That plugin also takes two sequences of one
/// length, if they are too long for fMHCA.
Plugin plugin_for(const Block& block) {
  if (block.query.length != block.key.length) return Plugin::CrossAttention;
  const std::array all = {block.query, block.key, block.value};
  const bool crosses = block.query.projection && block.key.projection &&
                       attention::share_input(std::span(all).last(2)) &&
                       !attention::share_input(all);
  return crosses && sym::known_at_most(block.key.length, kMostKeys) ? Plugin::CrossAttention
                                                                    : Plugin::SelfAttention;
}

/// With what the plugins' fixed scale leaves over.
Array scaled_query(Builder& b, const Heads& query, double factor) {
  if (query.projection) {
    Heads scaled = query;
    scaled.projection = query.projection->scaled(factor);
    const Array packed(b, attention::pack_by_head(b, std::span(&scaled, 1)));
    return packed.reshape({packed.dim(0), query.length, query.count, query.size});
  }
  return Array(b, query.by_token(b)) * factor;
}

Outcome insert_attention_plugin(Builder& b, Node& node, Plugin plugin,
                                const PluginOptions& options) {
  const auto [block, refusal] = attention::recognize(node);
  if (!block) return refuse(refusal);
  if (plugin_for(*block) != plugin) return no_match();
  std::array parts = {block->query, block->key, block->value};
  const Heads& query = block->query;
  if (block->is_masked()) return refuse("the plugin takes no mask");
  if (block->dtype() != DType::Float32 && block->dtype() != DType::Float16)
    return refuse("only float32 and float16 are computed in float16");
  if (block->key.count != query.count || block->value.count != query.count ||
      block->value.size != query.size) {
    return refuse("queries, keys and values must have equal heads");
  }
  const PluginSizes sizes = {.keys = block->key.length, .head_size = query.size};
  if (const auto limit = broken_limit(plugin, sizes, options.sm); !limit.empty())
    return refuse(limit);

  double factor = block->scale * std::sqrt(static_cast<double>(query.size));
  if (std::abs(factor - 1) < 1e-6) factor = 1;
  const DType inner = options.casts ? DType::Float16 : block->dtype();
  const auto queries = [&] {
    return factor == 1 ? Array(b, query.by_token(b)) : scaled_query(b, query, factor);
  };
  Value* mixed = nullptr;
  if (plugin == Plugin::SelfAttention && attention::share_input(parts)) {
    if (factor != 1) parts[0].projection = query.projection->scaled(factor);
    mixed = emit::self_attention_plugin(b, pack(b, parts).to(inner).value());
  } else {
    const Array q = queries().to(inner);
    const Array kv = pack(b, std::span(parts).last(2)).to(inner);
    mixed = plugin == Plugin::SelfAttention
                ? emit::self_attention_plugin(b, q.unsqueeze({3}).append(kv, 3).value())
                : emit::cross_attention_plugin(b, q.value(), kv.value());
  }
  return block->replace_by_token(b, Array(b, mixed).to(block->dtype()).value());
}

void add_warnings(const Node& node, Plugin plugin, int sm, std::set<std::string>& warnings) {
  const auto sizes = sizes_of(node, plugin);
  if (!sizes || plugin == Plugin::LayerNorm) return;
  const auto assume_at_most = [&](std::string_view what, const Expr& size, int64_t limit) {
    if (sym::known_at_most(size, limit)) return;
    warnings.insert(
        formatted("the {} plugin takes {} of at most {}, and {} is assumed to keep that",
                  ops::plugin_name(plugin), what, limit, quote(to_string(size))));
  };
  if (plugin == Plugin::GroupNorm) {
    assume_at_most("a batch", sizes->batch, kLargestBatch);
    warnings.insert(
        "the GroupNorm plugin ignores epsilon, so results differ where a group is nearly constant");
    return;
  }
  if (plugin == Plugin::SelfAttention) return;
  assume_at_most("a key length", sizes->keys, kMostKeys);
  if (sm == 0 && sym::known_less(kLargestHeadOnTuring, sizes->head_size)) {
    warnings.insert(
        formatted("the fMHCA plugin takes heads of size {} on sm 80, 86 and 89, but "
                  "not on sm 75",
                  to_string(sizes->head_size)));
  }
}

}  // namespace

std::string_view broken_limit(Plugin plugin, const PluginSizes& sizes, int sm) {
  if (plugin == Plugin::LayerNorm) return {};
  if (plugin == Plugin::GroupNorm) {
    if (sym::known_less(kLargestBatch, sizes.batch))
      return "the plugin takes a batch of at most 32";
    if (may_be_among(sizes.channels, kChannels)) return {};
    return "the plugin takes 128, 256, 512, 960, 1920 or 320 * 2^k channels, up to 10240";
  }
  if (sm != 0 && std::ranges::count(kProcessors, sm) == 0)
    return "the plugin runs on sm 75, 80, 86 and 89";
  if (plugin == Plugin::SelfAttention) {
    if (may_be_among(sizes.head_size, kHeadSizes)) return {};
    return "the plugin takes heads of size 16, 32, 40, 64, 80, 128, 160 or 256";
  }
  if (sym::known_less(kMostKeys, sizes.keys)) return "the plugin takes at most 128 keys";
  if (sym::known_less(sm == kTuring ? kLargestHeadOnTuring : kLargestHead, sizes.head_size))
    return "the plugin takes heads of size 256 at most, and 128 on sm 75";
  return {};
}

std::string_view broken_limit(const Node& node, int sm) {
  const auto plugin = ops::as_plugin(node);
  if (!plugin) return "it lacks the plugin's inputs or attributes";
  const auto sizes = sizes_of(node, *plugin);
  return sizes ? broken_limit(*plugin, *sizes, sm) : "its input lacks the plugin's rank";
}

std::vector<std::string> plugin_warnings(const ir::Model& model, int sm) {
  std::set<std::string> warnings;
  for (const Node* node : ir::all_nodes(model.graph())) {
    if (const auto plugin = ops::as_plugin(*node)) add_warnings(*node, *plugin, sm, warnings);
  }
  return {warnings.begin(), warnings.end()};
}

Rules plugin_rules(const PluginOptions& options) {
  const auto for_attention = [&](Plugin plugin) {
    return
        [=](Builder& b, Node& node) { return insert_attention_plugin(b, node, plugin, options); };
  };
  Rules rules = {
      {"insert_group_norm_plugin",
       "A norm of 32 groups, and a Swish after it -> TensorRT's GroupNorm in float16",
       Exactness::Approximate,
       {Op::CompositeGroupNorm, Op::GroupNormalization, Op::InstanceNormalization,
        Op::LayerNormalization, Op::Div, Op::Mul},
       [=](Builder& b, Node& node) { return insert_group_norm_plugin(b, node, options); }},
      {"insert_layer_norm_plugin",
       "A norm over the last axis -> TensorRT's LayerNorm",
       Exactness::Rounding,
       {Op::CompositeLayerNorm, Op::LayerNormalization, Op::Div, Op::Mul},
       insert_layer_norm_plugin},
      {"insert_self_attention_plugin", "Self-attention -> TensorRT's fMHA_V2 in float16",
       Exactness::Approximate, attention::block_roots(), for_attention(Plugin::SelfAttention)},
      {"insert_cross_attention_plugin", "Cross-attention -> TensorRT's fMHCA in float16",
       Exactness::Approximate, attention::block_roots(), for_attention(Plugin::CrossAttention)}};
  for (rewrite::Rule& rule : rules) rule.phase = rewrite::Phase::Fuse;
  return rules;
}

}  // namespace onnxsmith::opt::targets
