// Copies of one tensor with its elements repeated, reversed, rotated or put on a diagonal.
#include <algorithm>
#include <numeric>

#include "aten/lowerings/layout/common.h"
#include "aten/lowerings/numbers.h"
#include "emit/scan.h"

namespace onnxsmith::aten::layout {
namespace {

Datum lower_tile(Builder& b, const Call& call) {
  Shape repeats = call.sizes(call.has("repeats") ? "repeats" : "dims");
  const Array given = input(b, call);
  while (std::ssize(repeats) < given.rank()) repeats.insert(repeats.begin(), 1);

  // Where only axes of size 1 are repeated, broadcasting does it.
  Shape shape = given.shape();
  shape.insert(shape.begin(), repeats.size() - shape.size(), 1);
  bool broadcasts = true;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    broadcasts = broadcasts && (shape[axis] == 1 || repeats[axis] == 1);
    shape[axis] = shape[axis] * repeats[axis];
  }
  if (broadcasts) return given.expand(shape);
  return emit::tile(b, at_least(given, std::ssize(repeats)).value(), repeats);
}

/// Each position i, counts[i] times.
Array repeated_positions(const Array& counts, const Call& call) {
  Builder& b = counts.builder();
  if (const auto known = ops::constant_ints(counts.value())) {
    const int64_t total = std::accumulate(known->begin(), known->end(), int64_t{0});
    size_t position = 0;
    int64_t end = 0;
    return emit::tabulate(b, total, DType::Int64, [&](double at) {
      while (at >= static_cast<double>(end)) end += known->at(position++);
      return static_cast<double>(position - 1);
    });
  }
  const Array wide = counts.to(DType::Int64);
  const Expr total =
      call.has("output_size") ? call.size("output_size") : emit::as_integer(wide.sum({0}));
  // The position rises by one wherever a run ends.
  const Array rises = emit::scatter_elements(
      emit::full(b, {total + 1}, 0, DType::Int64), 0, emit::cumulative_sum(wide, 0),
      emit::full(b, counts.shape(), 1, DType::Int64), emit::Combine::Add);
  return emit::cumulative_sum(rises, 0).slice(0, 0, total);
}

Datum lower_repeat_interleave(Builder& b, const Call& call) {
  if (!call.has("self")) {
    const Array counts = input(b, call, "repeats");
    return repeated_positions(counts, call).to(counts.dtype());
  }
  const Array x = call.has("dim") ? at_least(input(b, call), 1) : input(b, call).flatten();
  const int64_t axis = wrap_axis(call.integer("dim", 0), x.rank());
  Value* counts = call["repeats"].tensor();
  if (counts != nullptr && !is_one(sym::product(counts->shape()))) {
    return x.gather(axis, repeated_positions(x.with(counts), call));
  }
  const Expr count = counts != nullptr ? element_of(b, counts) : call.size("repeats");
  if (count == 1) return x;
  const Array spread = x.unsqueeze({axis + 1});
  Shape repeated = spread.shape();
  repeated[axis + 1] = count;
  Shape merged = x.shape();
  merged[axis] = merged[axis] * count;
  return spread.expand(repeated).reshape(merged);
}

Array roll(const Array& x, int64_t axis, const Expr& shift) {
  const Expr& size = x.dim(axis);
  const Expr first = sym::mod(-shift, sym::max(size, 1));
  if (first == 0) return x;
  const Values parts = emit::split(x.builder(), x.value(), axis, {first, size - first});
  return x.with(parts[1]).append(x.with(parts[0]), axis);
}

Datum lower_roll(Builder& b, const Call& call) {
  Array x = input(b, call);
  const Shape shifts = call.sizes("shifts");
  const Ints axes = call.integers("dims", {});
  if (x.rank() == 0 || sym::product(x.shape()) == 0) return x;
  if (axes.empty()) return roll(x.flatten(), 0, shifts.at(0)).reshape(x.shape());
  for (size_t i = 0; i < axes.size(); ++i) x = roll(x, wrap_axis(axes[i], x.rank()), shifts.at(i));
  return x;
}

Array flip(const Array& x, const Ints& axes) {
  if (x.rank() == 0 || sym::product(x.shape()) == 0) return x;
  std::vector<ops::SliceRange> ranges;
  for (const int64_t axis : axes) {
    if (x.dim(axis) != 1) ranges.push_back({axis, -1, -emit::kToEnd, -1});
  }
  return x.with(emit::slice(x.builder(), x.value(), ranges));
}

Datum lower_rot90(Builder& b, const Call& call) {
  const Array x = input(b, call);
  const Ints axes = call.integers("dims", {0, 1});
  const int64_t turns = (call.integer("k", 1) % 4 + 4) % 4;
  if (turns % 2 == 0) return turns == 0 ? x : flip(x, axes);
  return flip(x, {axes.at(turns == 1 ? 1 : 0)}).swap_axes(axes.at(0), axes.at(1));
}

/// Makes a matrix of each vector along the last axis.
Array embed_diagonal(const Array& x, int64_t offset) {
  Builder& b = x.builder();
  const Expr size = x.dim(-1) + sym::max(offset, -Expr(offset));
  if (sym::product(x.shape()) == 0) {
    Shape shape = x.shape();
    shape.back() = size;
    shape.push_back(size);
    return emit::full(b, shape, 0, x.dtype());
  }
  Shape before(x.rank(), 0);
  Shape after = before;
  (offset > 0 ? before : after).back() = size - x.dim(-1);
  const Array by_column = x.with(emit::pad(b, x.value(), before, after));
  const Array columns = by_column.positions(-1);
  const Array rows = columns.unsqueeze({1});
  const Array on_diagonal = columns.equals(offset == 0 ? rows : rows + Expr(offset));
  return where(on_diagonal, x.rank() == 1 ? by_column : by_column.unsqueeze({-2}), 0.0);
}

Datum lower_diag_embed(Builder& b, const Call& call) {
  const Array matrices = embed_diagonal(input(b, call), call.integer("offset", 0));
  const int64_t rank = matrices.rank();
  const int64_t first = wrap_axis(call.integer("dim1", -2), rank);
  const int64_t second = wrap_axis(call.integer("dim2", -1), rank);
  Ints order;
  for (int64_t axis = 0, next = 0; axis < rank; ++axis) {
    order.push_back(axis == first ? rank - 2 : axis == second ? rank - 1 : next++);
  }
  return matrices.transpose(order);
}

Datum lower_diag(Builder& b, const Call& call) {
  const Array x = input(b, call);
  const int64_t offset = call.integer("diagonal", 0);
  if (x.rank() == 1) return embed_diagonal(x, offset);
  return read_view(diagonal_view(x.shape(), offset, 0, 1), x);
}

Datum lower_fill_diagonal(Builder& b, const Call& call) {
  const Array x = input(b, call);
  Array first = x.positions(0);
  // In a tall matrix the diagonal may start again, after one row without it.
  if (x.rank() == 2 && call.flag("wrap", false)) first = first % (x.dim(1) + 1);
  Array on_diagonal = first.equals(x.positions(1));
  for (int64_t axis = 2; axis < x.rank(); ++axis) {
    on_diagonal = on_diagonal & first.equals(x.positions(axis));
  }
  return where(on_diagonal, input_like(x, call, "fill_value"), x);
}

}  // namespace

void register_rearrangements(Registry& registry) {
  registry.add({"aten.repeat", "aten.tile"}, lower_tile);
  registry.add("aten.repeat_interleave", lower_repeat_interleave);
  registry.add("aten.roll", lower_roll);
  registry.add("aten.flip", [](Builder& b, const Call& call) -> Datum {
    return flip(input(b, call), call.integers("dims"));
  });
  registry.add("aten.flipud",
               [](Builder& b, const Call& call) -> Datum { return flip(input(b, call), {0}); });
  registry.add("aten.fliplr",
               [](Builder& b, const Call& call) -> Datum { return flip(input(b, call), {1}); });
  registry.add("aten.rot90", lower_rot90);
  registry.add("aten.diag", lower_diag);
  registry.add("aten.diag_embed", lower_diag_embed);
  registry.add("aten.diagflat", [](Builder& b, const Call& call) -> Datum {
    return embed_diagonal(input(b, call).flatten(), call.integer("offset", 0));
  });
  registry.add("aten.fill_diagonal", lower_fill_diagonal);
}

}  // namespace onnxsmith::aten::layout
