// What the fused operators take in from the nodes around them.
#pragma once

#include <optional>

#include "opt/vocabulary.h"

namespace onnxsmith::opt::fusion {

/// A layer norm or an RMS norm over the last axis, with constant parameters.
struct Norm {
  Value* x = nullptr;
  /// Vectors. The scale is there even if the graph has none, and the bias may be null.
  Value* scale = nullptr;
  Value* bias = nullptr;
  float epsilon = 0;
  bool centred = false;
  Value* output = nullptr;
};
/// From an operator, or from the division of a norm that is written out.
std::optional<Norm> as_norm(Builder& b, const Node& node);

struct Biased {
  Value* x = nullptr;
  /// A vector, or null.
  Value* bias = nullptr;
};
/// The value as x + bias, if nothing else reads that sum; else as itself.
Biased split_bias(Builder& b, Value* value, size_t readers = 1);

}  // namespace onnxsmith::opt::fusion
