#include "emit/indexing.h"

#include <algorithm>
#include <array>
#include <string>

#include "base/error.h"
#include "emit/layout.h"
#include "ops/schema.h"
#include "ops/views.h"

namespace onnxsmith::emit {
namespace {

constexpr int kFirstWithNegativeIndices = 11;

struct Reduction {
  std::string_view name;
  int first_opset = 0;
  Op reduce = Op::Other;
};

Reduction reduction(Combine combine) {
  constexpr auto kReductions = std::to_array<Reduction>({{"none", 11},
                                                         {"add", 16, Op::ReduceSum},
                                                         {"mul", 16, Op::ReduceProd},
                                                         {"max", 18, Op::ReduceMax},
                                                         {"min", 18, Op::ReduceMin}});
  return kReductions.at(static_cast<size_t>(combine));
}

bool is_never_negative(const Value* x) {
  for (const ir::Node* node = x->producer(); node != nullptr; node = x->producer()) {
    switch (node->op()) {
      case Op::ArgMax:
      case Op::ArgMin:
      case Op::NonZero:
        return true;
      case Op::TopK:
        return x->index() == 1;
      case Op::Range:
        return ops::constant_scalar(node->input(0)) >= 0 &&
               ops::constant_scalar(node->input(2)) > 0;
        // clang-format off
      case Op::Expand: case Op::Gather: case Op::Reshape: case Op::Slice: case Op::Squeeze:
      case Op::Transpose: case Op::Unsqueeze:
        // clang-format on
        x = node->input(0);
        break;
      default:
        return false;
    }
  }
  const auto known = ops::constant_ints(x);
  return known && std::ranges::all_of(*known, [](int64_t index) { return index >= 0; });
}

Array as_opset_allows(const Array& indices, const Expr& size) {
  if (indices.builder().opset() < kFirstWithNegativeIndices) return wrap_indices(indices, size);
  return indices.dtype() == DType::Int32 ? indices : indices.to(DType::Int64);
}

/// Compares every index with every position, which takes as much memory as their product.
Array scatter_by_comparing(const Array& x, int64_t axis, Array indices, Array updates,
                           Combine combine) {
  constexpr int64_t kMostComparisons = int64_t{1} << 28;
  Builder& b = x.builder();
  const Reduction how = reduction(combine);
  if (sym::known_less(kMostComparisons, sym::product(x.shape()) * indices.dim(axis))) {
    unsupported("a scatter of this size with reduction '{}' needs opset {}, but the model has {}",
                how.name, how.first_opset, b.opset());
  }
  const Shape none(x.rank(), 0);
  Shape missing = none;
  for (int64_t i = 0; i < x.rank(); ++i) missing[i] = i == axis ? 0 : x.dim(i) - indices.dim(i);
  indices = wrap_indices(indices, x.dim(axis));
  indices = x.with(pad(b, indices.value(), none, missing, "constant", b.integer(-1)));
  updates = x.with(pad(b, updates.value(), none, missing));

  const Array old = x.unsqueeze({axis + 1});
  const Array hits = indices.unsqueeze({axis}).equals(old.positions(axis));
  const Array neutral = combine == Combine::Add   ? x.like(0.0)
                        : combine == Combine::Mul ? x.like(1.0)
                                                  : old;
  const Array terms = where(hits, updates.unsqueeze({axis}), neutral);
  return old.append(terms, axis + 1).reduce(how.reduce, {axis + 1});
}

}  // namespace

Array wrap_indices(const Array& indices, const Expr& size) {
  const Array wide = indices.to(DType::Int64);
  if (is_never_negative(indices.value()) || size == 0) return wide;
  return wide % size;
}

Array true_positions(const Array& mask) { return mask.apply(Op::NonZero).squeeze({0}); }

Array gather_slices(const Array& x, int64_t axis, const Array& indices) {
  return x.gather(axis, as_opset_allows(indices, x.dim(axis)));
}

Array gather_elements(const Array& x, int64_t axis, const Array& indices) {
  Builder& b = x.builder();
  const Array along = as_opset_allows(indices, x.dim(axis));
  if (x.rank() == 1) return x.gather(0, along);
  if (ops::exists(Op::GatherElements, b.opset())) {
    return x.with(b.op(Op::GatherElements, {x.value(), along.value()}, {{"axis", axis}}));
  }
  const auto coordinate = [&](int64_t i) { return i == axis ? along : along.positions(i); };
  Array flat = coordinate(0);
  for (int64_t i = 1; i < x.rank(); ++i) flat = flat * x.dim(i) + coordinate(i);
  return x.flatten().gather(0, flat);
}

Array scatter_slices(const Array& x, int64_t axis, const Array& indices, const Array& updates,
                     Combine combine) {
  Builder& b = x.builder();
  if (sym::product(updates.shape()) == 0) return x;
  // ONNX Runtime's ScatterND spreads its updates over threads, which race on a repeated index.
  if (axis == 0 && combine == Combine::Replace && ops::exists(Op::ScatterND, b.opset())) {
    const Array rows = indices.to(DType::Int64).unsqueeze({-1});
    return x.with(b.op(Op::ScatterND, {x.value(), rows.value(), updates.value()}));
  }
  const Array flat = indices.flatten();
  Shape shape = x.shape();
  shape[axis] = flat.dim(0);
  return scatter_elements(x, axis, flat.along(axis, x.rank()).expand(shape), updates.reshape(shape),
                          combine);
}

Array scatter_elements(const Array& x, int64_t axis, const Array& indices, const Array& updates,
                       Combine combine) {
  Builder& b = x.builder();
  if (sym::product(indices.shape()) == 0) return x;
  Attributes attributes = {{"axis", axis}};
  if (combine != Combine::Replace) {
    if (x.dtype() == DType::Bool) {
      const bool all = combine == Combine::Mul || combine == Combine::Min;
      return scatter_elements(x.to(DType::Int32), axis, indices, updates.to(DType::Int32),
                              all ? Combine::Mul : Combine::Add)
          .to(DType::Bool);
    }
    // Totals in 16 bits lose much, and ONNX Runtime cannot take them.
    if (is_float(x.dtype()) && bits(x.dtype()) < bits(DType::Float32)) {
      return scatter_elements(x.precise(), axis, indices, updates.precise(), combine).to(x.dtype());
    }
    const Reduction how = reduction(combine);
    if (b.opset() < how.first_opset)
      return scatter_by_comparing(x, axis, indices, updates, combine);
    attributes.set("reduction", std::string(how.name));
  }
  const Op op = ops::exists(Op::ScatterElements, b.opset()) ? Op::ScatterElements : Op::Scatter;
  const Array along = as_opset_allows(indices, x.dim(axis));
  return x.with(b.op(op, {x.value(), along.value(), updates.value()}, attributes));
}

}  // namespace onnxsmith::emit
