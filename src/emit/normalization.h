// The normalization composites of `ops/composites.h`. A null scale or bias is left out.
#pragma once

#include <cstdint>

#include "emit/builder.h"

namespace onnxsmith::emit {

Value* layer_norm(Builder& b, Value* x, int64_t axis, Value* scale, Value* bias, double epsilon);
Value* rms_norm(Builder& b, Value* x, int64_t axis, Value* scale, double epsilon);
Value* group_norm(Builder& b, Value* x, int64_t groups, Value* scale, Value* bias, double epsilon);

Value* expand_layer_norm(Builder& b, const ir::Node& node);
Value* expand_rms_norm(Builder& b, const ir::Node& node);
Value* expand_group_norm(Builder& b, const ir::Node& node);
/// Without GroupNormalization, whatever the opset.
Value* group_norm_by_reshaping(Builder& b, Value* x, int64_t groups, Value* scale, Value* bias,
                               float epsilon);

/// A normalization written out. All are in the working type, and keep the reduced axes.
struct Standardized {
  /// (x - mean) / deviation
  Value* values = nullptr;
  Value* mean = nullptr;
  Value* variance = nullptr;
  /// sqrt(variance + epsilon)
  Value* deviation = nullptr;
};
Standardized standardize(Builder& b, Value* x, const Ints& axes, double epsilon);

/// x * scale + bias, in the type of `x`.
Value* scale_and_shift(Builder& b, Value* x, Value* scale, Value* bias);
/// A vector, shaped to broadcast along the second of `rank` axes. Null stays null.
Value* along_channels(Builder& b, Value* vector, int64_t rank);
/// `given`, or if that is null, a tensor of `shape` that is all `value`.
Value* or_filled(Builder& b, Value* given, double value, DType dtype, const Shape& shape);
/// first, first + 1, ... rank - 1
Ints axes_from(int64_t first, int64_t rank);

}  // namespace onnxsmith::emit
