// A view says which elements of its base a tensor shows. One description serves the operator that
// makes the view, its `_copy` and `_scatter` forms, and writes that go through it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "aten/call.h"
#include "emit/array.h"

namespace onnxsmith::aten {

using emit::Array;

struct View {
  enum class Kind : uint8_t {
    Reshape,
    /// Removes or adds `axes`.
    Squeeze,
    Unsqueeze,
    /// Into the order `axes`.
    Permute,
    /// `start:end:step` on one axis, as Python reads it.
    Slice,
    /// Index `start` of one axis.
    Select,
    Expand,
    /// Of two axes, `start` to the right of the main one.
    Diagonal,
    /// Windows along one axis, `step` apart.
    Unfold,
    /// Of the flattened base, by `strides` from `start`.
    Strided,
    /// The same bits as `dtype`.
    Retype,
  };
  Kind kind = Kind::Reshape;
  /// Of the view.
  Shape shape;
  /// Not negative.
  Ints axes;
  Expr start, end;
  int64_t step = 1;
  Shape strides;
  DType dtype = DType::Unknown;

  /// Whether two of its elements can be the same element of the base.
  bool may_overlap() const {
    return kind == Kind::Expand || kind == Kind::Unfold || kind == Kind::Strided;
  }
  bool operator==(const View&) const = default;
};

/// A real tensor itself, or the real part of a complex one. Null for what is no tensor.
Value* real_part(const Datum& datum);

/// The views that a call gives, one for each result. Absent unless the operator is one that may
/// return views of its first argument; a `_copy` form is not.
std::optional<std::vector<View>> views_of(const Call& call);

View diagonal_view(const Shape& base, const Expr& offset, int64_t first, int64_t second);
/// Where a slice or an index starts, counted from the front.
Expr first_index(const View& view, const Shape& base);

/// The elements that the view shows.
Array read_view(const View& view, const Array& base);
/// `base`, with `elements` in place of those that the view shows.
Array write_view(const View& view, const Array& base, const Array& elements);
/// The same for a view of a view of ... `base`. It writes only what the last one shows, so the
/// others may overlap.
Array write_views(std::span<const View* const> chain, const Array& base, const Array& elements);

/// The order that undoes a permutation.
Ints inverse(const Ints& order);

}  // namespace onnxsmith::aten
