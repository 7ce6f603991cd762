// Operators on lists of tensors: concatenation, broadcasting and grids.
#include <algorithm>

#include "aten/lowerings/layout/common.h"
#include "emit/arithmetic.h"

namespace onnxsmith::aten::layout {
namespace {

using Arrays = std::vector<Array>;

Values values_of(const Arrays& arrays) {
  Values values;
  for (const Array& array : arrays) values.push_back(array.value());
  return values;
}

DType common_type(const Arrays& parts) {
  if (parts.empty()) fail("the list of tensors is empty");
  DType dtype = parts[0].dtype();
  for (const Array& part : parts) dtype = promote_types(dtype, part.dtype());
  return dtype;
}

Array concatenate(Arrays parts, int64_t axis) {
  const DType dtype = common_type(parts);
  // An empty vector goes with tensors of any rank.
  const Array first = parts[0];
  std::erase_if(parts, [](const Array& part) { return part.shape() == Shape{0}; });
  if (parts.empty()) return first.to(dtype);

  Values filled;
  for (const Array& part : parts) {
    if (part.dim(axis) != 0) filled.push_back(part.to(dtype).value());
  }
  if (filled.empty()) return parts[0].to(dtype);
  return first.with(emit::concat(first.builder(), filled, axis));
}

Array stack(Arrays parts, int64_t axis) {
  for (Array& part : parts) part = part.unsqueeze({axis});
  return concatenate(parts, axis);
}

Arrays each_at_least(Arrays arrays, int64_t rank) {
  for (Array& array : arrays) array = read_view(at_least_view(array.shape(), rank), array);
  return arrays;
}

Datum lower_cat(Builder& b, const Call& call) {
  return concatenate(inputs(b, call), call.integer("dim", 0));
}

Datum lower_stack(Builder& b, const Call& call) {
  return stack(inputs(b, call), call.integer("dim", 0));
}

Datum lower_hstack(Builder& b, const Call& call) {
  const Arrays parts = each_at_least(inputs(b, call), 1);
  return concatenate(parts, parts.at(0).rank() == 1 ? 0 : 1);
}

template <int64_t kRank, int64_t kAxis>
Datum lower_stack_at_rank(Builder& b, const Call& call) {
  return concatenate(each_at_least(inputs(b, call), kRank), kAxis);
}

Datum lower_column_stack(Builder& b, const Call& call) {
  Arrays parts = inputs(b, call);
  for (Array& part : parts) {
    if (part.rank() < 2) part = part.unsqueeze(part.rank() == 0 ? Ints{0, 1} : Ints{1});
  }
  return concatenate(parts, 1);
}

/// Row i of the result holds the i-th chunk of each tensor, padded with zeros.
Datum lower_chunk_cat(Builder& b, const Call& call) {
  Arrays parts = inputs(b, call);
  const int64_t axis = wrap_axis(call.integer("dim"), parts.at(0).rank());
  const Expr count = call.size("num_chunks");
  for (Array& part : parts) {
    const Shape none(part.rank(), 0);
    Shape after = none;
    after.at(axis) = mod(-part.dim(axis), count);
    part = part.with(emit::pad(b, part.value(), none, after));
    Shape shape(part.shape().begin(), part.shape().begin() + axis);
    shape.push_back(count);
    shape.push_back(floor_div(sym::product(std::span(part.shape()).subspan(axis)), count));
    part = part.reshape(shape);
  }
  return concatenate(parts, axis + 1);
}

template <int64_t kRank>
Datum lower_at_least(Builder& b, const Call& call) {
  if (call.has("self")) return each_at_least({input(b, call)}, kRank)[0];
  return values_of(each_at_least(inputs(b, call), kRank));
}

Datum lower_block_diag(Builder& b, const Call& call) {
  Arrays blocks = each_at_least(inputs(b, call), 2);
  const DType dtype = common_type(blocks);
  Expr after = 0;
  for (const Array& block : blocks) after = after + block.dim(1);
  Expr before = 0;
  for (Array& block : blocks) {
    const Expr width = block.dim(1);
    after = after - width;
    if (sym::product(block.shape()) == 0) {
      block = emit::full(b, {block.dim(0), before + width + after}, 0, dtype);
    } else {
      block = block.with(emit::pad(b, block.to(dtype).value(), {0, before}, {0, after}));
    }
    before = before + width;
  }
  return concatenate(blocks, 0);
}

Datum lower_broadcast_tensors(Builder& b, const Call& call) {
  Arrays arrays = inputs(b, call);
  Shape shape;
  for (const Array& array : arrays) shape = broadcast_shapes(shape, array.shape());
  for (Array& array : arrays) array = array.expand(shape);
  return values_of(arrays);
}

Arrays grid(Arrays vectors) {
  Shape shape;
  for (const Array& vector : vectors) shape.push_back(sym::product(vector.shape()));
  for (int64_t i = 0; i < std::ssize(vectors); ++i) {
    vectors[i] = vectors[i].flatten().along(i, std::ssize(shape)).expand(shape);
  }
  return vectors;
}

Datum lower_meshgrid(Builder& b, const Call& call) {
  Arrays vectors = inputs(b, call);
  const bool swaps = call.text("indexing", "ij") == "xy" && vectors.size() > 1;
  if (swaps) std::swap(vectors[0], vectors[1]);
  Arrays grids = grid(vectors);
  if (swaps) std::swap(grids[0], grids[1]);
  return values_of(grids);
}

/// A row for each way to take one element from each vector.
Array all_tuples(const Arrays& vectors) {
  const Array tuples = stack(grid(vectors), -1);
  const Shape& shape = tuples.shape();
  return tuples.reshape({sym::product({shape.begin(), shape.end() - 1}), shape.back()});
}

Datum lower_cartesian_product(Builder& b, const Call& call) {
  const Arrays vectors = inputs(b, call);
  return vectors.size() == 1 ? vectors[0] : all_tuples(vectors);
}

Datum lower_combinations(Builder& b, const Call& call) {
  constexpr int64_t kLongest = 64;
  const Array x = input(b, call);
  const int64_t length = call.integer("r", 2);
  if (length < 0 || length > kLongest) fail("combinations of {} elements cannot be listed", length);
  if (length == 0) return emit::full(b, {0}, 0, x.dtype());
  if (length == 1) return x.unsqueeze({1});
  const Array tuples = all_tuples(Arrays(length, x.positions(0)));
  const bool repeats = call.flag("with_replacement", false);
  const auto rises_at = [&](int64_t i) {
    return Array::binary(repeats ? Op::LessOrEqual : Op::Less, tuples.select(1, i - 1),
                         tuples.select(1, i));
  };
  Array rises = rises_at(1);
  for (int64_t i = 2; i < length; ++i) rises = rises & rises_at(i);
  return x.gather(0, tuples.gather(0, emit::true_positions(rises)));
}

}  // namespace

void register_joins(Registry& registry) {
  registry.add({"aten.cat", "aten.concat", "aten.concatenate"}, lower_cat);
  registry.add({"aten.stack", "aten._stack"}, lower_stack);
  registry.add("aten.hstack", lower_hstack);
  registry.add({"aten.vstack", "aten.row_stack"}, lower_stack_at_rank<2, 0>);
  registry.add("aten.dstack", lower_stack_at_rank<3, 2>);
  registry.add("aten.column_stack", lower_column_stack);
  registry.add("aten._chunk_cat", lower_chunk_cat);
  registry.add("aten.atleast_1d", lower_at_least<1>);
  registry.add("aten.atleast_2d", lower_at_least<2>);
  registry.add("aten.atleast_3d", lower_at_least<3>);
  registry.add("aten.block_diag", lower_block_diag);
  registry.add("aten.broadcast_tensors", lower_broadcast_tensors);
  registry.add("aten.meshgrid", lower_meshgrid);
  registry.add("aten.cartesian_prod", lower_cartesian_product);
  registry.add("aten.combinations", lower_combinations);
}

}  // namespace onnxsmith::aten::layout
