// The plugins of TensorRT 8.5's open-source parts. They stand in the default domain.
//
// GroupNorm(x, scale, bias)  <epsilon, bSwish>  x is [N, C, H, W], in 32 groups. The kernel adds no
//                                               epsilon. With bSwish, y * sigmoid(y) follows.
// LayerNorm(x, scale, bias)  <epsilon, axis>
// fMHA_V2(qkv)               [B, S, H, 3, D] -> [B, S, H, D]
// fMHCA(q, kv)               [B, S, H, D] and [B, keys, H, 2, D] -> [B, S, H, D]
//
// Attention has no mask, and the scale 1 / sqrt(D).
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "ir/graph.h"

namespace onnxsmith::ops {

enum class Plugin : uint8_t { GroupNorm, LayerNorm, SelfAttention, CrossAttention };

inline constexpr int64_t kPluginGroups = 32;

/// As a file spells it.
std::string_view plugin_name(Plugin plugin);
std::optional<Plugin> find_plugin(std::string_view name);
/// Nothing for another's operator of the same name, with other inputs or attributes.
std::optional<Plugin> as_plugin(const ir::Node& node);

}  // namespace onnxsmith::ops
