// Follows one axis through a graph. A view may merge it with its neighbours, so it is kept as a
// span, a factor of an axis:
//
//   [batch, 197, 384]    axis 1: 1 * 197 * 1        [197*batch, 384]    axis 0: batch * 197 * 1
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "opt/vocabulary.h"

namespace onnxsmith::opt::arithmetic {

/// The axis has `outer * size * inner` elements, in that order.
struct Span {
  int64_t axis = 0;
  Expr outer = 1, size, inner = 1;

  static Span whole(const Value* x, int64_t axis) { return {.axis = axis, .size = x->dim(axis)}; }
  bool operator==(const Span&) const = default;

  bool is_whole_axis() const { return outer == 1 && inner == 1; }
  /// The same span on another axis of the same length.
  Span at(int64_t other) const { return {other, outer, size, inner}; }
  /// The shape with `count` in place of the span's size.
  Shape resized(Shape shape, const Expr& count) const;
  /// The same, with the span as an axis of its own, which is `own_axis()`.
  Shape unfolded(Shape shape, const Expr& count) const;
  int64_t own_axis() const { return axis + (outer == 1 ? 0 : 1); }
  /// The same elements in another view, if they lie within one of its axes.
  std::optional<Span> viewed(const Shape& from, const Shape& to) const;
};

/// One for each input of a node: its span that matches one of the outputs, or nothing if the input
/// serves all positions alike, as a weight does.
using Sources = std::vector<std::optional<Span>>;

/// Nothing unless each position along the outputs' span is computed from the same position of the
/// inputs alone, and all in the same way.
std::optional<Sources> sources_of(const Node& node, const Span& span);

/// Writes such a node on inputs whose spans have `count` positions.
Values rebuild_resized(Builder& b, const Node& node, const Values& inputs, const Span& span,
                       const Expr& count);

/// Whether it only moves or repeats elements.
bool is_layout(const Node& node);
/// Whether it is what a DequantizeLinear gives, in any layout.
bool is_from_quantized(const Value* value);

}  // namespace onnxsmith::opt::arithmetic
