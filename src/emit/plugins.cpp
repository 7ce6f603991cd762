#include "emit/plugins.h"

#include <utility>

#include "base/error.h"
#include "emit/array.h"
#include "emit/attention.h"
#include "emit/normalization.h"
#include "ops/infer.h"
#include "ops/plugins.h"

namespace onnxsmith::emit {
namespace {

using ops::Plugin;

Value* write(Builder& b, Plugin plugin, const Values& inputs, Attributes attributes = {}) {
  ir::Node* node = b.graph().insert(b.anchor(), Op::Other, inputs, std::move(attributes), 1);
  node->op_type = ops::plugin_name(plugin);
  node->origin = b.origin();
  node->lineage = b.anchor().lineage;
  ops::infer(*node);
  return node->output();
}

Array operand(Builder& b, const ir::Node& node, size_t index) {
  return Array(b, node.input(index)).precise();
}

Array group_norm_definition(Builder& b, const ir::Node& node) {
  // Stands for the kernel's test for a variance of 0.
  constexpr double kLeastVariance = 1e-30;
  const Array x = operand(b, node, 0);
  if (x.rank() != 4 || sym::known_unequal(mod(x.dim(1), ops::kPluginGroups), 0))
    fail("its input must be [N, C, H, W], with channels for {} groups", ops::kPluginGroups);
  const Expr each = floor_div(x.dim(1), ops::kPluginGroups) * x.dim(2) * x.dim(3);
  const Array groups = x.reshape({x.dim(0), ops::kPluginGroups, each});
  const Array standard = x.with(standardize(b, groups.value(), {-1}, kLeastVariance).values);
  const auto by_channel = [&](size_t index) {
    return operand(b, node, index).to(x.dtype()).reshape({x.dim(1), 1, 1});
  };
  const Array scaled = standard.reshape(x.shape()) * by_channel(1);
  const Array y = scaled + by_channel(2);
  return node.attributes.integer("bSwish", 0) != 0 ? y * y.apply(Op::Sigmoid) : y;
}

Array layer_norm_definition(Builder& b, const ir::Node& node) {
  const Array x = operand(b, node, 0);
  Value* scale = operand(b, node, 1).to(x.dtype()).value();
  Value* bias = operand(b, node, 2).to(x.dtype()).value();
  return x.with(layer_norm(b, x.value(), node.attributes.integer("axis", -1), scale, bias,
                           node.attributes.real("epsilon", 1e-5F)));
}

Array attention_definition(Builder& b, const ir::Node& node, bool is_self) {
  const int64_t parts = is_self ? 3 : 2;
  const Array packed = operand(b, node, is_self ? 0 : 1);
  if (packed.rank() != 5 || sym::known_unequal(packed.dim(3), parts))
    fail("its last input must be [batch, length, heads, {}, size]", parts);
  const Array query = is_self ? packed.select(3, 0) : operand(b, node, 0);
  if (query.rank() != 4) fail("its first input must be [batch, length, heads, size]");
  const auto by_head = [](const Array& x) { return x.swap_axes(1, 2).value(); };
  Value* mixed = attention(b, {.query = by_head(query),
                               .key = by_head(packed.select(3, parts - 2)),
                               .value = by_head(packed.select(3, parts - 1))});
  return query.with(mixed).swap_axes(1, 2);
}

void replace_by_definition(ir::Node& node, Plugin plugin) {
  Builder b(node);
  const Array precise = plugin == Plugin::GroupNorm ? group_norm_definition(b, node)
                        : plugin == Plugin::LayerNorm
                            ? layer_norm_definition(b, node)
                            : attention_definition(b, node, plugin == Plugin::SelfAttention);
  Value* result = precise.to(node.input(0)->dtype()).value();
  result->name = node.output()->name;
  node.output()->replace_with(result);
  node.graph().remove(node);
}

}  // namespace

Value* group_norm_plugin(Builder& b, Value* x, Value* scale, Value* bias, double epsilon,
                         bool swish) {
  return write(b, Plugin::GroupNorm, {x, scale, bias},
               {{"epsilon", static_cast<float>(epsilon)}, {"bSwish", int64_t{swish}}});
}

Value* layer_norm_plugin(Builder& b, Value* x, Value* scale, Value* bias, double epsilon) {
  return write(b, Plugin::LayerNorm, {x, scale, bias},
               {{"epsilon", static_cast<float>(epsilon)}, {"axis", int64_t{-1}}});
}

Value* self_attention_plugin(Builder& b, Value* qkv) {
  return write(b, Plugin::SelfAttention, {qkv});
}

Value* cross_attention_plugin(Builder& b, Value* q, Value* kv) {
  return write(b, Plugin::CrossAttention, {q, kv});
}

void expand_plugins(ir::Model& model) {
  for (ir::Node* node : all_nodes(model.graph())) {
    const auto plugin = ops::as_plugin(*node);
    if (!plugin) continue;
    try {
      replace_by_definition(*node, *plugin);
    } catch (const Error& cause) {
      fail("{} cannot run as TensorRT's plugin of that name: {}", describe(*node), cause.what());
    }
  }
}

}  // namespace onnxsmith::emit
