#pragma once

#include "emit/builder.h"

namespace onnxsmith::emit {

struct Dropped {
  Value* values = nullptr;
  /// True where an element was kept.
  Value* mask = nullptr;
};

/// Zeroes elements at random with probability `ratio`, and scales the rest to keep the mean.
Dropped training_dropout(Builder& b, Value* x, double ratio);

}  // namespace onnxsmith::emit
