// The plugins of `ops/plugins.h`: their nodes, and what they compute.
#pragma once

#include "emit/builder.h"

namespace onnxsmith::emit {

Value* group_norm_plugin(Builder& b, Value* x, Value* scale, Value* bias, double epsilon,
                         bool swish);
Value* layer_norm_plugin(Builder& b, Value* x, Value* scale, Value* bias, double epsilon);
Value* self_attention_plugin(Builder& b, Value* qkv);
Value* cross_attention_plugin(Builder& b, Value* q, Value* kv);

/// Replaces each plugin of an inferred model by standard operators and composites. They compute in
/// float32, and round the result to the plugin's type. Throws for operands of the wrong layout.
void expand_plugins(ir::Model& model);

}  // namespace onnxsmith::emit
