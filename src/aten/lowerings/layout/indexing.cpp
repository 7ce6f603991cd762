// Reading by index tensors and masks, and assignment with `x[...] = values`.
#include <algorithm>
#include <numeric>

#include "aten/lowerings/layout/common.h"
#include "aten/lowerings/math/common.h"

namespace onnxsmith::aten::layout {
namespace {

using emit::Combine;

/// One tensor of an index, and the axes that it picks from: one, or as many as a mask has.
struct Pick {
  Array index;
  int64_t axis = 0;

  bool is_mask() const { return index.dtype() == DType::Bool; }
  int64_t end() const { return axis + (is_mask() ? index.rank() : 1); }
};

std::vector<Pick> read_picks(const Array& x, const Call& call) {
  std::vector<Pick> picks;
  int64_t axis = 0;
  for (Value* tensor : call.tensors("indices")) {
    if (tensor == nullptr) {
      ++axis;
      continue;
    }
    const Array index = x.with(tensor);
    picks.push_back({index.dtype() == DType::UInt8 ? index.to(DType::Bool) : index, axis});
    axis = picks.back().end();
  }
  if (axis > x.rank()) fail("a tensor of rank {} gets indices for {} axes", x.rank(), axis);
  return picks;
}

/// Any index as one tensor of positions on one axis. The indexed axes are merged into that one,
/// after they are brought to the front if others lie between them.
class Selection {
 public:
  Selection(const Array& x, const std::vector<Pick>& picks)
      : gathered_(x), positions_(x), merged_(x) {
    Ints indexed;
    for (const Pick& pick : picks) {
      for (int64_t axis = pick.axis; axis < pick.end(); ++axis) indexed.push_back(axis);
    }
    const bool adjacent = picks.back().end() - picks.front().axis == std::ssize(indexed);
    axis_ = adjacent ? picks.front().axis : 0;
    for (int64_t axis = 0; axis < x.rank(); ++axis) {
      if (std::ranges::count(indexed, axis) == 0) order_.push_back(axis);
    }
    order_.insert(order_.begin() + axis_, indexed.begin(), indexed.end());
    gathered_ = x.transpose(order_);

    Expr total = 1;
    for (const Pick& pick : picks) {
      const Expr size =
          sym::product(std::span(x.shape()).subspan(pick.axis, pick.end() - pick.axis));
      const Array own = pick.is_mask() ? emit::true_positions(pick.index.flatten()) : pick.index;
      // A negative first index gives a negative position, which counts from the end just as well.
      positions_ = &pick == &picks.front()
                       ? own
                       : positions_.to(DType::Int64) * size + emit::wrap_indices(own, size);
      total = total * size;
    }
    merged_ = gathered_.reshape(with_axis_as(gathered_.shape(), std::ssize(indexed), {total}));
  }

  Array read() const { return emit::gather_slices(merged_, axis_, positions_); }

  Array write(const Array& values, Combine combine) const {
    const Array updates =
        broadcast_for_assignment(values, with_axis_as(merged_.shape(), 1, positions_.shape()));
    return emit::scatter_slices(merged_, axis_, positions_, updates, combine)
        .reshape(gathered_.shape())
        .transpose(inverse(order_));
  }

 private:
  Shape with_axis_as(Shape shape, int64_t count, const Shape& sizes) const {
    const auto first = shape.begin() + axis_;
    shape.insert(shape.erase(first, first + count), sizes.begin(), sizes.end());
    return shape;
  }

  Ints order_;
  int64_t axis_ = 0;
  Array gathered_, positions_, merged_;
};

Datum lower_index(Builder& b, const Call& call) {
  const Array x = input(b, call);
  const std::vector<Pick> picks = read_picks(x, call);
  return picks.empty() ? x : Selection(x, picks).read();
}

/// `x[mask] = values` as a choice, if the values are the same for all that the mask picks.
std::optional<Array> assign_by_choice(const Array& x, const Pick& mask, Array values, bool adds) {
  const int64_t trailing = x.rank() - mask.end();
  Ints leading(std::max<int64_t>(values.rank() - trailing, 0));
  std::iota(leading.begin(), leading.end(), 0);
  if (!std::ranges::all_of(leading, [&](int64_t axis) { return values.dim(axis) == 1; })) return {};
  values = values.squeeze(leading);
  Ints after(trailing);
  std::iota(after.begin(), after.end(), mask.index.rank());
  return where(mask.index.unsqueeze(after), adds ? x + values : values, x);
}

Array assign(const Array& x, const std::vector<Pick>& picks, const Array& values, bool adds) {
  if (picks.empty()) return adds ? x + values : broadcast_for_assignment(values, x.shape());
  if (picks.size() == 1 && picks[0].is_mask()) {
    if (const auto chosen = assign_by_choice(x, picks[0], values, adds)) return *chosen;
  }
  return Selection(x, picks).write(values, adds ? Combine::Add : Combine::Replace);
}

Datum lower_index_put(Builder& b, const Call& call) {
  const Array x = input(b, call);
  return assign(x, read_picks(x, call), input_like(x, call, "values"),
                call.flag("accumulate", false));
}

/// Where the mask of these operators is false, an index may be anything.
std::vector<Pick> clamped_picks(const Array& x, const Call& call) {
  std::vector<Pick> picks = read_picks(x, call);
  for (Pick& pick : picks) {
    const Expr& size = x.dim(pick.axis);
    pick.index = minimum(maximum(pick.index, -size), size - 1);
  }
  return picks;
}

Datum lower_masked_index(Builder& b, const Call& call) {
  const Array x = input(b, call);
  const std::vector<Pick> picks = clamped_picks(x, call);
  const Array fill = input_like(x, call, "fill");
  if (picks.empty()) return where(input(b, call, "mask"), x, fill);
  if (sym::product(x.shape()) != 0) {
    return where(input(b, call, "mask"), Selection(x, picks).read(), fill);
  }
  return fill.expand(Selection(x, picks).read().shape());
}

Datum lower_masked_accumulate(Builder& b, const Call& call) {
  const Array x = input(b, call);
  if (sym::product(x.shape()) == 0) return x;
  const Array values = where(input(b, call, "mask"), input_like(x, call, "values"), 0.0);
  return assign(x, clamped_picks(x, call), values, true);
}

Datum lower_index_select(Builder& b, const Call& call) {
  const Array x = input(b, call);
  if (x.rank() == 0) return x;
  return x.gather(call.integer("dim"), at_least(input(b, call, "index"), 1));
}

Datum lower_embedding(Builder& b, const Call& call) {
  return input(b, call, "weight").gather(0, input(b, call, "indices"));
}

/// Shrinks the rows that are looked up to `max_norm`.
Datum lower_embedding_renorm(Builder& b, const Call& call) {
  constexpr double kPyTorchEpsilon = 1e-7;
  const Array table = input(b, call);
  const Array indices = input(b, call, "indices").flatten();
  const Array rows = emit::gather_slices(table, 0, indices).precise();
  const Array norms = math::vector_norm(rows, call.real("norm_type"), {1}, true);
  const double limit = call.real("max_norm");
  const Array shrunk = rows * where(norms > limit, limit / (norms + kPyTorchEpsilon), 1.0);
  return emit::scatter_slices(table, 0, indices, shrunk.to(table.dtype()));
}

Datum lower_gather(Builder& b, const Call& call) {
  const Array x = at_least(input(b, call), 1);
  const Array index = input(b, call, "index");
  // An empty index may have any rank.
  if (sym::product(index.shape()) == 0) return emit::full(b, index.shape(), 0, x.dtype());
  return emit::gather_elements(x, wrap_axis(call.integer("dim"), x.rank()), at_least(index, 1))
      .reshape(index.shape());
}

Datum lower_take(Builder& b, const Call& call) {
  return emit::gather_slices(input(b, call).flatten(), 0, input(b, call, "index"));
}

Datum lower_take_along_dim(Builder& b, const Call& call) {
  const Array x = input(b, call);
  const Array indices = input(b, call, "indices");
  if (!call.has("dim")) return emit::gather_slices(x.flatten(), 0, indices.flatten());
  if (x.rank() == 0) return x;
  const int64_t axis = wrap_axis(call.integer("dim"), x.rank());
  Shape source = x.shape();
  source[axis] = 1;
  const Shape result = broadcast_shapes(source, indices.shape());
  if (sym::product(result) == 0) return emit::full(b, result, 0, x.dtype());
  source = result;
  source[axis] = x.dim(axis);
  return emit::gather_elements(x.expand(source), axis, indices.expand(result));
}

struct Masked {
  Shape shape;
  /// Flat.
  Array elements, positions;
};

Masked apply_mask(Builder& b, const Call& call) {
  const Array x = input(b, call);
  const Array mask = input(b, call, "mask").to(DType::Bool);
  const Shape shape = broadcast_shapes(x.shape(), mask.shape());
  return {shape, x.expand(shape).flatten(), emit::true_positions(mask.expand(shape).flatten())};
}

Datum lower_masked_select(Builder& b, const Call& call) {
  const Masked masked = apply_mask(b, call);
  return masked.elements.gather(0, masked.positions);
}

Datum lower_masked_scatter(Builder& b, const Call& call) {
  const auto [shape, elements, positions] = apply_mask(b, call);
  const Array used = input(b, call, "source").flatten().slice(0, 0, positions.dim(0));
  return emit::scatter_slices(elements, 0, positions, used).reshape(shape);
}

/// A row for each axis, a column for each element that is not zero. A scalar counts as a vector.
Array coordinates(const Array& x) {
  const bool takes_type = x.builder().supports(Op::NonZero, x.dtype());
  return at_least(takes_type ? x : x.to(DType::Bool), 1).apply(Op::NonZero);
}

Array nonzero(const Array& x) { return coordinates(x).transpose({1, 0}).slice(1, 0, x.rank()); }

Datum lower_nonzero_by_axis(Builder& b, const Call& call) {
  const Array rows = coordinates(input(b, call, call.has("self") ? "self" : "condition"));
  Values vectors;
  for (int64_t i = 0; i < *rows.dim(0).constant(); ++i)
    vectors.push_back(rows.select(0, i).value());
  return vectors;
}

Datum lower_nonzero_static(Builder& b, const Call& call) {
  const Array x = input(b, call);
  const Shape shape = {call.size("size"), x.rank()};
  const Array filler(b, emit::fill(b, b.integer(call.size("fill_value", -1)), shape));
  if (sym::product(shape) == 0) return filler;
  Value* rows = nonzero(x).append(filler, 0).slice(0, 0, shape[0]).value();
  rows->type.shape = shape;
  return rows;
}

}  // namespace

void register_indexing(Registry& registry) {
  registry.add({"aten.index", "aten._unsafe_index"}, lower_index);
  registry.add({"aten.index_put", "aten._unsafe_index_put", "aten._index_put_impl"},
               lower_index_put);
  registry.add("aten._unsafe_masked_index", lower_masked_index);
  registry.add("aten._unsafe_masked_index_put_accumulate", lower_masked_accumulate);
  registry.add("aten.index_select", lower_index_select);
  registry.add("aten.embedding", lower_embedding);
  registry.add("aten.embedding_renorm", lower_embedding_renorm);
  registry.add("aten.gather", lower_gather);
  registry.add("aten.take", lower_take);
  registry.add("aten.take_along_dim", lower_take_along_dim);
  registry.add("aten.masked_select", lower_masked_select);
  registry.add("aten.masked_scatter", lower_masked_scatter);
  registry.add({"aten.nonzero", "aten.argwhere"},
               [](Builder& b, const Call& call) -> Datum { return nonzero(input(b, call)); });
  registry.add({"aten.nonzero_numpy", "aten.where.default"}, lower_nonzero_by_axis);
  registry.add("aten.nonzero_static", lower_nonzero_static);
}

}  // namespace onnxsmith::aten::layout
