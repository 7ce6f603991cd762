// The attention composite of `ops/composites.h`.
#pragma once

#include "emit/builder.h"

namespace onnxsmith::emit {

struct Attention {
  Value* query = nullptr;
  Value* key = nullptr;
  Value* value = nullptr;
  /// These two may be null.
  Value* mask = nullptr;
  Value* scale = nullptr;
  bool causal = false;
};

Value* attention(Builder& b, const Attention& operands);
Value* expand_attention(Builder& b, const ir::Node& node);

/// The steps of attention, for callers that need more than its result. There must be as many key
/// heads as query heads, or one.
struct AttentionWeights {
  /// Scaled and masked.
  Value* scores = nullptr;
  /// Their softmax. It is finite but meaningless in a row that may attend to nothing.
  Value* weights = nullptr;
  /// 0 for such a row and 1 for the others, with a last axis of 1. Null if there can be none.
  Value* live_rows = nullptr;

  /// Zeroes those rows of the weights, or of a product of them.
  Value* without_dead_rows(Builder& b, Value* x) const;
};
AttentionWeights attention_weights(Builder& b, const Attention& operands);

}  // namespace onnxsmith::emit
