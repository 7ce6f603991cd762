// Operators that read or write at positions that a tensor gives.
#include "emit/indexing.h"

#include <algorithm>

#include "emit/arithmetic.h"
#include "emit/layout.h"
#include "emit/sorting.h"
#include "ops/arguments.h"
#include "opt/opset/move.h"

namespace onnxsmith::opt::opset {
namespace {

bool may_be_negative(const Value* indices) {
  const auto elements = ops::known_elements(indices);
  return !elements || !std::ranges::all_of(*elements, [](const Expr& index) {
    return sym::known_at_most(0, index);
  });
}

Values gather(Move& move) {
  if (!move.falls_below(11) || !may_be_negative(move.node.input(1))) return {};
  const Expr size = move.node.input(0)->dim(move.axis(0));
  move.node.set_input(1, emit::wrap_indices(move.input(1), size).value());
  return {};
}

Values one_hot(Move& move) {
  if (!move.falls_below(11) || !may_be_negative(move.node.input(0))) return {};
  const Array indices = move.input(0);
  const Array whole = indices.to(DType::Int64);
  // One that is still negative is out of range, and stays so for a runtime that wraps it again.
  const Array depth = move.input(1).reshape({}).to(DType::Int64);
  const Array wrapped = where(whole < 0, whole + depth, whole);
  move.node.set_input(0, where(wrapped < 0, depth, wrapped).to(indices.dtype()).value());
  return {};
}

Values gather_elements(Move& move) {
  if (!move.falls_below(11)) return {};
  return {emit::gather_elements(move.input(0), move.axis(0), move.input(1)).value()};
}

/// Nothing if the new opset has the node's own reduction.
std::optional<emit::Combine> combination_to_write_out(const Move& move) {
  using enum emit::Combine;
  const std::string name = move.node.attributes.text("reduction", "none");
  if (name == "none") return move.to < 11 ? std::optional(Replace) : std::nullopt;
  if (name == "add" || name == "mul")
    return move.to < 16 ? std::optional(name == "add" ? Add : Mul) : std::nullopt;
  if (name == "max" || name == "min")
    return move.to < 18 ? std::optional(name == "max" ? Max : Min) : std::nullopt;
  if (move.to < move.from) unsupported("it has no reduction {}", quote(name));
  return std::nullopt;
}

Values scatter_elements(Move& move) {
  const ir::Node& node = move.node;
  if (node.is(Op::Scatter)) {
    return move.to >= 11 ? Values{move.b.op(Op::ScatterElements, node.inputs(), node.attributes)}
                         : Values{};
  }
  const auto combine = combination_to_write_out(move);
  if (!combine) return {};
  return {
      emit::scatter_elements(move.input(0), move.axis(0), move.input(1), move.input(2), *combine)
          .value()};
}

/// The data with all indexed axes as one, and the positions along that.
struct Flattened {
  Array data, positions;
};

Flattened flatten_indexed_axes(const Array& data, const Array& indices, int64_t batch_axes) {
  const auto depth = indices.dim(-1).constant();
  if (!depth || *depth < 1 || batch_axes < 0 || batch_axes >= indices.rank() ||
      batch_axes + *depth > data.rank()) {
    unsupported("the number of axes that it indexes must be constant");
  }
  const std::span<const Expr> dims = data.shape();
  std::optional<Array> positions;
  if (batch_axes > 0) {
    Shape batches(indices.rank() - 1, 1);
    std::ranges::copy(dims.first(batch_axes), batches.begin());
    positions = data.with(emit::iota(data.builder(), sym::product(batches))).reshape(batches);
  }
  for (int64_t i = 0; i < *depth; ++i) {
    const Expr& size = dims[batch_axes + i];
    const Array along = emit::wrap_indices(indices.select(indices.rank() - 1, i), size);
    positions = positions ? *positions * size + along : along;
  }
  Shape flat(dims.begin() + batch_axes + *depth - 1, dims.end());
  flat[0] = sym::product(dims.first(batch_axes + *depth));
  return {data.reshape(flat), *positions};
}

Values gather_nd(Move& move) {
  const int64_t batch_axes = move.integer("batch_dims", 0);
  if (move.to >= (batch_axes == 0 ? 11 : 12)) return {};
  const auto [data, positions] = flatten_indexed_axes(move.input(0), move.input(1), batch_axes);
  return {emit::gather(move.b, data.value(), 0, positions.value())};
}

Values scatter_nd(Move& move) {
  const auto combine = combination_to_write_out(move);
  if (!combine) return {};
  const auto [data, positions] = flatten_indexed_axes(move.input(0), move.input(1), 0);
  return {emit::scatter_slices(data, 0, positions, move.input(2), *combine)
              .reshape(move.node.input(0)->shape())
              .value()};
}

Values top_k(Move& move) {
  ir::Node& node = move.node;
  if (move.rises_to(10)) {
    node.set_input(1, move.b.ints({move.integer("k", 0)}));
    node.attributes.erase("k");
  }
  if (move.falls_below(11)) {
    // Any order will do for one that is not sorted.
    node.attributes.erase("sorted");
    if (move.integer("largest", 1) == 0) {
      const auto [values, indices] =
          emit::top_k(move.input(0), move.axis(-1), move.scalar(1), false);
      return {values.value(), indices.value()};
    }
  }
  if (move.falls_below(10)) {
    node.attributes.set("k", move.constant(1, "k").at(0));
    node.set_input(1, nullptr);
  }
  return {};
}

}  // namespace

void add_indexing(Respellings& all) {
  all.add({Op::Gather}, gather);
  all.add({Op::OneHot}, one_hot);
  all.add({Op::GatherElements}, gather_elements);
  all.add({Op::Scatter, Op::ScatterElements}, scatter_elements);
  all.add({Op::GatherND}, gather_nd);
  all.add({Op::ScatterND}, scatter_nd);
  all.add({Op::TopK}, top_k);
}

}  // namespace onnxsmith::opt::opset
