// Views read a node the same way at any opset, whether an argument is an attribute or an input.
// Each gives nothing if the node is of another kind, or if an argument or a rank that it needs is
// not known. Axes come back not negative.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace onnxsmith::ops {

/// Throws if it is out of range.
int64_t normalize_axis(int64_t axis, int64_t rank);

/// The elements of an integer tensor, if they are constant. Null gives nothing.
std::optional<Ints> constant_ints(const ir::Value* value);
/// The value of a constant with one element, of any rank. Null gives nothing.
std::optional<double> constant_scalar(const ir::Value* value);

/// Transpose's permutation.
std::optional<Ints> permutation(const ir::Node& node);
/// The axes that Squeeze removes or Unsqueeze adds, sorted.
std::optional<Ints> squeeze_axes(const ir::Node& node);

/// Bounds as written, which may be negative or out of range.
struct SliceRange {
  int64_t axis = 0;
  sym::Expr start, end;
  int64_t step = 1;
};
std::optional<std::vector<SliceRange>> slice_ranges(const ir::Node& node);

/// The elements that a range picks from an axis of `size`: start, start + step, ...
struct Picked {
  sym::Expr start, count;
};
Picked pick(const SliceRange& range, const sym::Expr& size);

struct Split {
  int64_t axis = 0;
  ir::Shape sizes;
};
std::optional<Split> as_split(const ir::Node& node);

struct Pad {
  /// One for each axis of the input. Negative ones crop.
  ir::Shape begin, end;
  std::string mode;
  /// Absent if it is not constant.
  std::optional<double> value;
};
std::optional<Pad> as_pad(const ir::Node& node);

/// Constant bounds; an absent one does not limit.
struct Clip {
  std::optional<double> min, max;
};
std::optional<Clip> as_clip(const ir::Node& node);

/// Any Reduce operator. The axes are sorted, and empty only if it reduces nothing.
struct Reduce {
  Ints axes;
  bool keep_dims = true;
};
std::optional<Reduce> as_reduce(const ir::Node& node);

/// The one axis of Softmax, LogSoftmax or Hardmax. Before opset 13 they flatten all axes from
/// theirs on, so there it must be the last.
std::optional<int64_t> softmax_axis(const ir::Node& node);

}  // namespace onnxsmith::ops
