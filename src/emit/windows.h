// Convolution and pooling over the axes after the first two. A type for which ONNX Runtime has no
// such kernel is computed from gathered windows.
#pragma once

#include <cstdint>

#include "emit/builder.h"

namespace onnxsmith::emit {

/// How a window slides. Each has one entry for each spatial axis.
struct Window {
  Ints kernel, strides, dilations;
  /// Padding.
  Ints begin, end;

  size_t rank() const { return strides.size(); }
  /// The length that the dilated kernel covers.
  int64_t span(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  /// How many windows fit an axis of `size`.
  Expr count(size_t axis, const Expr& size) const {
    return floor_div(size + begin[axis] + end[axis] - span(axis), strides[axis]) + 1;
  }
};

/// As the attributes of ONNX's operators. Some have no dilations in early opsets.
Attributes window_attributes(const Window& window, bool always_dilations);
/// Pads the last axes by the window's padding. `value` is a scalar, or null for zero.
Value* pad_for(Builder& b, Value* x, const Window& window, Value* value = nullptr);
/// Where each window of an axis reads from the padded input: [kernel, count].
Value* window_positions(Builder& b, const Window& window, size_t axis, const Expr& count);
/// [N, C, sizes...] -> [N, C, kernel..., counts...], padded with zeros.
Value* unfold(Builder& b, Value* x, const Window& window);
/// Adds windows, [N, C * kernel, counts], up into [N, C, sizes...].
Value* fold(Builder& b, Value* columns, const Shape& sizes, const Window& window);
/// The product that makes a convolution of unfolded windows. The bias may be null.
Value* apply_filters(Builder& b, Value* windows, Value* weight, Value* bias, int64_t groups,
                     const Shape& result);

/// The kernel comes from the weight, and the bias may be null.
Value* conv(Builder& b, Value* x, Value* weight, Value* bias, Window window, int64_t groups);
Value* conv_transpose(Builder& b, Value* x, Value* weight, Value* bias, Window window,
                      const Ints& output_padding, int64_t groups);

/// Moves groups of `block` * `block` channels, the third axis from the end, into pixels.
Value* pixel_shuffle(Builder& b, Value* x, int64_t block);

/// By gathering, one axis after the other.
Value* window_sums(Builder& b, Value* x, const Window& window);
/// The mean of each window, which is not dilated. Integers truncate.
Value* average_pool(Builder& b, Value* x, const Window& window, bool count_padding);

struct Maxima {
  Value* values = nullptr;
  /// Of the first maximum of each window, within its flattened plane.
  Value* indices = nullptr;

  /// The elements of `x`, each as its own maximum, with planes of `spatial` axes.
  static Maxima of(Builder& b, Value* x, int64_t spatial);
  /// Reduces one axis, which counts from the end.
  Maxima over(Builder& b, int64_t axis) const;
  /// Pools one axis, which counts from the end, over `positions`: [taps, windows].
  Maxima pooled(Builder& b, int64_t axis, Value* positions) const;
};
/// The values do not depend on the nodes that give the indices.
Maxima max_pool(Builder& b, Value* x, const Window& window);

}  // namespace onnxsmith::emit
