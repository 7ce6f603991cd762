// Where the elements of a tensor lie in another one, as NumPy's strides say it. Any chain of
// Reshapes, Transposes, Slices, Splits and Expands is one view, so two graphs that move elements
// alike have equal views, however they spell it:
//
//   x [n, 24]  Reshape [n, 3, 2, 4]  Gather 1 of axis 1  Transpose <1, 0, 2>
//   is x from offset 8, with the axes (2 by 4) (n by 24) (4 by 1)
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "opt/vocabulary.h"

namespace onnxsmith::opt::attention {

/// `size` elements, `stride` apart. A stride of 0 repeats one.
struct Run {
  Expr size, stride;
  bool operator==(const Run&) const = default;
};
/// The runs that make up an axis, outermost first. An axis of size 1 has none.
using Axis = std::vector<Run>;

Expr size_of(const Axis& axis);
/// Without runs of size 1, and with neighbours joined where one continues the other.
Axis joined(const Axis& runs);
/// Whether it has one element, however often.
bool only_repeats(const Axis& axis);
/// Whether a size that broadcasts to `wanted` is that size, as that of `table[:wanted]` is.
bool spans(const Expr& size, const Expr& wanted);

struct View {
  Value* base = nullptr;
  Expr offset;
  std::vector<Axis> axes;

  bool operator==(const View&) const = default;

  /// The whole of a value of known rank.
  static View of(Value* value);

  Shape shape() const;
  /// The runs of all axes, joined.
  Axis runs() const;
  View transposed(const Ints& order) const;
  // These give nothing where the new axes would cut across runs.
  std::optional<View> reshaped(const Shape& shape) const;
  std::optional<View> sliced(size_t axis, const Expr& start, const Expr& count,
                             int64_t step = 1) const;
  /// An axis that `spans` its size keeps its own.
  std::optional<View> broadcast(const Shape& shape) const;
  /// With size 1 for each axis that only repeats.
  View without_repeats() const;

  /// Whether `build` needs no Transpose.
  bool keeps_order() const;
  bool can_build() const;
  /// Writes the nodes that compute it. Throws `Unsupported` if there are none.
  Value* build(Builder& b) const;
  /// The same, in another shape with as many elements.
  Value* build(Builder& b, const Shape& shape) const;
};

}  // namespace onnxsmith::opt::attention
