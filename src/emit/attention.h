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

// Of the query and the key, the next three read only the type and the length.

/// The mask and causality as one addend. A row that is all -inf would make the softmax NaN. It is
/// opened here, on the mask, which is smaller than the scores and is often shared by all layers.
struct AttentionBias {
  /// Null if nothing is masked.
  Value* addend = nullptr;
  /// As in `AttentionWeights`.
  Value* live_rows = nullptr;
};
AttentionBias additive_bias(Builder& b, const Attention& a);
/// Expands the last two axes, which ONNX Runtime's attention operators do not broadcast.
Value* with_full_rows(Builder& b, Value* mask, const Attention& a);
/// The mask, as the standard operator takes it.
Value* native_mask(Builder& b, const Attention& a);

/// A bound that no element is below, from the constants and choices that `x` is made of.
double lower_bound(const Value* x);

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
