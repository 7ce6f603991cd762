// Operators that move elements, as others.
#include "emit/layout.h"

#include <algorithm>

#include "emit/arithmetic.h"
#include "emit/spelled_out.h"
#include "ops/arguments.h"
#include "opt/targets/recipe.h"

namespace onnxsmith::opt::targets {
namespace {

/// A Concat of more copies or slices than this is no use to anyone.
constexpr int64_t kMostPieces = 64;

Written view_by_reshape(const Draft& d) { return d.input().reshape(d.result_shape()); }

Written count_by_shape(const Draft& d) { return d.b.integer(sym::product(d.input().shape())); }

Written split_by_slices(const Draft& d) {
  const auto split = ops::as_split(d.node);
  if (!split) return {};
  Values parts;
  Expr start;
  for (const Expr& size : split->sizes) {
    parts.push_back(d.input().slice(split->axis, start, start + size).value());
    start = start + size;
  }
  return parts;
}

Written gather_by_slices(const Draft& d) {
  const Array x = d.input();
  const int64_t axis = d.axis(0);
  const auto indices = ops::constant_ints(d.node.input(1));
  if (!indices || indices->empty()) return {};
  Values runs;
  for (size_t first = 0, end = 1; first < indices->size(); first = end++) {
    const auto& at = *indices;
    while (end < at.size() && at[end] == at[end - 1] + 1 && at[end] != 0) ++end;
    const int64_t stop = at[end - 1] == -1 ? emit::kToEnd : at[end - 1] + 1;
    runs.push_back(x.slice(axis, at[first], stop).value());
    if (std::ssize(runs) > kMostPieces) return {};
  }
  return x.with(emit::concat(d.b, runs, axis)).reshape(d.result_shape());
}

Written slice_by_gather(const Draft& d) {
  const auto ranges = ops::slice_ranges(d.node);
  if (!ranges) return {};
  Array x = d.input();
  for (const ops::SliceRange& range : *ranges) {
    const auto [start, count] = ops::pick(range, x.dim(range.axis));
    x = x.gather(range.axis, x.with(emit::iota(d.b, count)) * Expr(range.step) + start);
  }
  return x;
}

Written rearrange_blocks(const Draft& d) { return emit::blocks_by_transpose(d.b, d.node); }

Written expand_by_tile(const Draft& d) {
  const Shape& result = d.result_shape();
  Shape from(result.size() - d.input().rank(), 1);
  from.insert(from.end(), d.input().shape().begin(), d.input().shape().end());
  Shape repeats;
  for (size_t axis = 0; axis < result.size(); ++axis) {
    if (from[axis] != 1 && from[axis] != result[axis]) return {};
    repeats.push_back(from[axis] == 1 ? result[axis] : 1);
  }
  return emit::tile(d.b, d.input().reshape(from).value(), repeats);
}

Written expand_by_product(const Draft& d) {
  Shape ones = d.result_shape();
  const Array x = d.input();
  for (int64_t back = 1; back <= x.rank(); ++back) {
    if (x.dim(-back) == ones.end()[-back]) ones.end()[-back] = 1;
  }
  return x.with(d.b.op(Op::Mul, {x.value(), emit::full(d.b, ones, 1, x.dtype()).value()}));
}

Written tile_by_concat(const Draft& d) {
  const auto repeats = ops::constant_ints(d.node.input(1));
  if (!repeats) return {};
  Value* x = d.node.input(0);
  for (int64_t axis = 0; axis < std::ssize(*repeats); ++axis) {
    if ((*repeats)[axis] < 1 || (*repeats)[axis] > kMostPieces) return {};
    x = emit::concat(d.b, Values((*repeats)[axis], x), axis);
  }
  return x;
}

Written tile_by_expand(const Draft& d) {
  const auto repeats = ops::known_elements(d.node.input(1));
  if (!repeats) return {};
  Array x = d.input();
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (repeats->at(axis) == 1) continue;
    Shape result = x.shape();
    result[axis] = result[axis] * (*repeats)[axis];
    const Shape view = around(x.shape(), axis);
    const Expr rest = view[1] * view[2];
    x = x.reshape({view[0], 1, rest}).expand({view[0], (*repeats)[axis], rest}).reshape(result);
  }
  return x;
}

Written fill_by_expand(const Draft& d) { return emit::fill_by_expand(d.b, d.node); }

/// Does the cropping of a Pad, and leaves in `pad` what remains to add.
std::optional<Array> crop(const Draft& d, std::optional<ops::Pad>& pad) {
  if (!pad || !pad->value || !sym::constants(pad->begin) || !sym::constants(pad->end))
    return std::nullopt;
  Array x = d.input();
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const int64_t begin = *pad->begin[axis].constant();
    const int64_t end = *pad->end[axis].constant();
    if (begin < 0 || end < 0)
      x = x.slice(axis, std::max<int64_t>(-begin, 0), end < 0 ? end : emit::kToEnd);
    pad->begin[axis] = std::max<int64_t>(begin, 0);
    pad->end[axis] = std::max<int64_t>(end, 0);
  }
  return x;
}

Written pad_after_slice(const Draft& d) {
  auto pad = ops::as_pad(d.node);
  const auto x = crop(d, pad);
  if (!x || pad->mode == "wrap") return {};
  Value* filler = *pad->value != 0 ? x->like(*pad->value).value() : nullptr;
  return emit::pad(d.b, x->value(), pad->begin, pad->end, pad->mode, filler);
}

Written pad_by_concat(const Draft& d) {
  auto pad = ops::as_pad(d.node);
  auto x = crop(d, pad);
  for (int64_t axis = 0; x && axis < x->rank(); ++axis) {
    const int64_t begin = *pad->begin[axis].constant();
    const int64_t end = *pad->end[axis].constant();
    if (begin == 0 && end == 0) continue;
    Values pieces;
    const auto add_filler = [&](int64_t width) {
      Shape shape = x->shape();
      shape[axis] = width;
      if (width > 0) pieces.push_back(emit::full(d.b, shape, *pad->value, x->dtype()).value());
    };
    // `offset` is negative before the first element, and positive after the last.
    const auto add_copy = [&](int64_t offset) {
      const bool at_front = (offset < 0) != (pad->mode == "wrap");
      const int64_t depth = pad->mode == "edge"      ? 0
                            : pad->mode == "reflect" ? std::abs(offset)
                                                     : std::abs(offset) - 1;
      const int64_t index = at_front ? depth : -1 - depth;
      pieces.push_back(x->slice(axis, index, index == -1 ? emit::kToEnd : index + 1).value());
    };
    const bool fills = pad->mode == "constant";
    const int64_t reach = std::max(begin, end) + (pad->mode == "reflect" ? 1 : 0);
    if (!fills &&
        (reach > kMostPieces || (pad->mode != "edge" && sym::known_less(x->dim(axis), reach))))
      return {};
    if (pad->mode == "wrap" && !sym::known_at_most(reach, x->dim(axis))) {
      d.assumptions.emplace_back(
          "the target cannot pad by wrapping around, so no axis may be shorter than its padding");
    }
    if (fills) add_filler(begin);
    for (int64_t offset = -begin; !fills && offset < 0; ++offset) add_copy(offset);
    pieces.push_back(x->value());
    for (int64_t offset = 1; !fills && offset <= end; ++offset) add_copy(offset);
    if (fills) add_filler(end);
    x = x->with(emit::concat(d.b, pieces, axis));
  }
  return x ? *x : Written();
}

Written unpool_by_scatter(const Draft& d) {
  const Array zeros = emit::full(d.b, {sym::product(d.result_shape())}, 0, d.input().dtype());
  const Values inputs = {zeros.value(), d.input(1).flatten().value(), d.input().flatten().value()};
  return zeros.with(d.b.op(Op::ScatterElements, inputs)).reshape(d.result_shape());
}

}  // namespace

void add_layout_recipes(Recipes& all) {
  using enum Op;
  all.add({Flatten, Squeeze, Unsqueeze}, {view_by_reshape});
  all.add({Size}, {count_by_shape});
  all.add({Split}, {split_by_slices});
  all.add({Gather}, {gather_by_slices});
  all.add({Slice}, {slice_by_gather});
  all.add({DepthToSpace, SpaceToDepth}, {rearrange_blocks});
  all.add({Expand}, {expand_by_tile, expand_by_product});
  all.add({Tile}, {tile_by_concat, tile_by_expand});
  all.add({ConstantOfShape}, {fill_by_expand});
  all.add({Pad}, {pad_after_slice, pad_by_concat});
  all.add({MaxUnpool}, {unpool_by_scatter});
}

}  // namespace onnxsmith::opt::targets
