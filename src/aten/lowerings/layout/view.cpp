#include "aten/lowerings/layout/view.h"

#include <algorithm>

#include "base/error.h"
#include "emit/arithmetic.h"
#include "emit/indexing.h"
#include "emit/layout.h"
#include "ops/views.h"

namespace onnxsmith::aten {
namespace {

using Kind = View::Kind;

/// start + i * strides[0] + j * strides[1] + ..., for each position (i, j, ...) in `shape`.
Array strided_indices(Builder& b, const Shape& shape, const Shape& strides, const Expr& start) {
  if (shape.empty()) return {b, b.integer(start)};
  std::optional<Array> sum;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Array term(b, emit::iota(b, shape[axis]));
    if (strides[axis] != 1) term = term * strides[axis];
    if (axis == 0 && start != 0) term = term + start;
    term = term.along(axis, std::ssize(shape));
    sum = sum ? *sum + term : term;
  }
  return *sum;
}

Array read_diagonal(const View& view, const Array& base) {
  Ints order;
  for (int64_t axis = 0; axis < base.rank(); ++axis) {
    if (axis != view.axes[0] && axis != view.axes[1]) order.push_back(axis);
  }
  order.insert(order.end(), view.axes.begin(), view.axes.end());
  const Expr& columns = base.dim(view.axes[1]);
  Shape merged = view.shape;
  merged.back() = base.dim(view.axes[0]) * columns;
  const Array matrices = base.transpose(order).reshape(merged);
  const Expr start = sym::max(view.start, 0) + sym::max(-view.start, 0) * columns;
  return matrices.gather(
      -1, strided_indices(base.builder(), {view.shape.back()}, {columns + 1}, start));
}

Array read_windows(const View& view, const Array& base) {
  if (base.rank() == 0) return base.reshape({1}).slice(0, 0, view.shape.back());
  const int64_t axis = view.axes[0];
  const Array indices =
      strided_indices(base.builder(), {view.shape[axis], view.shape.back()}, {view.step, 1}, 0);
  return base.gather(axis, indices).move_axis(axis + 1, -1);
}

Array retype(const Array& x, DType to) {
  if (x.dtype() == to) return x;
  if (bits(x.dtype()) != bits(to)) {
    unsupported("ONNX cannot view {} as {}, which has another width", name(x.dtype()), name(to));
  }
  // Between integers, Cast keeps the bits.
  if (!is_float(x.dtype()) && !is_float(to)) return x.to(to);
  return x.with(x.builder().op(Op::BitCast, {x.value()}, {{"to", code(to)}}));
}

/// Puts `elements` in place of `count` positions along an axis, from `start`.
Array splice(const Array& base, int64_t axis, const Expr& start, const Expr& count,
             const Array& elements) {
  if (count == 0) return base;
  Values parts = {elements.value()};
  if (start != 0) parts.insert(parts.begin(), base.slice(axis, 0, start).value());
  if (start + count != base.dim(axis)) {
    parts.push_back(base.slice(axis, start + count, emit::kToEnd).value());
  }
  Value* whole = emit::concat(base.builder(), parts, axis);
  // Inference cannot always see that clamped lengths add up.
  if (parts.size() > 1 && whole->constant() == nullptr) whole->type.shape = base.shape();
  return base.with(whole);
}

Array write_slice(const View& view, const Array& base, const Array& elements) {
  const int64_t axis = view.axes[0];
  const Expr start = first_index(view, base.shape());
  const Expr& count = view.shape[axis];
  if (view.step == 1 || count == 1) return splice(base, axis, start, count, elements);
  const Array indices = strided_indices(base.builder(), {count}, {view.step}, start);
  return emit::scatter_slices(base, axis, indices, elements);
}

}  // namespace

Value* real_part(const Datum& datum) {
  const auto* complex = datum.get<Complex>();
  return complex != nullptr ? complex->real : datum.tensor();
}

Expr first_index(const View& view, const Shape& base) {
  const Expr& size = base[view.axes[0]];
  if (view.kind == Kind::Slice) {
    return ops::pick({.start = view.start, .end = view.end, .step = view.step}, size).start;
  }
  const auto negative = sym::decide_less(view.start, 0);
  if (!negative) return sym::mod(view.start, size);
  return *negative ? view.start + size : view.start;
}

Array read_view(const View& view, const Array& base) {
  switch (view.kind) {
    case Kind::Reshape:
      return base.reshape(view.shape);
    case Kind::Squeeze:
      return base.squeeze(view.axes);
    case Kind::Unsqueeze:
      return base.unsqueeze(view.axes);
    case Kind::Permute:
      return base.transpose(view.axes);
    case Kind::Slice:
      return base.slice(view.axes[0], view.start, view.end, view.step);
    case Kind::Select:
      return base.select(view.axes[0], view.start);
    case Kind::Expand:
      return base.expand(view.shape);
    case Kind::Diagonal:
      return read_diagonal(view, base);
    case Kind::Unfold:
      return read_windows(view, base);
    case Kind::Strided:
      return base.flatten().gather(
          0, strided_indices(base.builder(), view.shape, view.strides, view.start));
    case Kind::Retype:
      break;
  }
  return retype(base, view.dtype);
}

Array write_view(const View& view, const Array& base, const Array& elements) {
  switch (view.kind) {
    case Kind::Reshape:
      return elements.reshape(base.shape());
    case Kind::Squeeze:
      return elements.unsqueeze(view.axes);
    case Kind::Unsqueeze:
      return elements.squeeze(view.axes);
    case Kind::Permute:
      return elements.transpose(inverse(view.axes));
    case Kind::Slice:
      return write_slice(view, base, elements);
    case Kind::Select:
      return splice(base, view.axes[0], first_index(view, base.shape()), 1,
                    elements.unsqueeze(view.axes));
    case Kind::Retype:
      return retype(elements, base.dtype());
    default:
      break;
  }
  const View* only = &view;
  return write_views({&only, 1}, base, elements);
}

Array write_views(std::span<const View* const> chain, const Array& base, const Array& elements) {
  // The views of 0, 1, 2, ... say where each element goes.
  const Array flat = base.flatten();
  Array targets = flat.positions(0).reshape(base.shape());
  for (const View* view : chain) {
    if (view->kind == Kind::Retype) unsupported("the write goes through a view of another type");
    targets = read_view(*view, targets);
  }
  return emit::scatter_slices(flat, 0, targets, elements).reshape(base.shape());
}

Ints inverse(const Ints& order) {
  Ints undone(order.size());
  for (int64_t i = 0; i < std::ssize(order); ++i) undone[order[i]] = i;
  return undone;
}

}  // namespace onnxsmith::aten
