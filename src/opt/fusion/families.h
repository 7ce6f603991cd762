// The rules of the `onnxruntime` target.
#pragma once

#include "opt/fusion/provider.h"

namespace onnxsmith::opt::fusion {

Outcome fuse_attention(Builder& b, Node& node, const Provider& provider);
Outcome attach_cache(Builder& b, Node& node, const Provider& provider);
Outcome fuse_rotary_embedding(Builder& b, Node& node, const Provider& provider);

Outcome fuse_embedding_norm(Builder& b, Node& node, const Provider& provider);
Outcome fuse_skip_norm(Builder& b, Node& node, const Provider& provider);
Outcome avoid_skip_norm(Builder& b, Node& node, const Provider& provider);
Outcome avoid_group_norm(Builder& b, Node& node, const Provider& provider);

Outcome fuse_gelu(Builder& b, Node& node, const Provider& provider);
Outcome fuse_quick_gelu(Builder& b, Node& node, const Provider& provider);

}  // namespace onnxsmith::opt::fusion
