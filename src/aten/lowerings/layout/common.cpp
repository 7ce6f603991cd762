#include "aten/lowerings/layout/common.h"

#include <algorithm>

#include "ops/arguments.h"

namespace onnxsmith::aten::layout {
namespace {

Ints first_axes(int64_t count) { return ops::all_axes(std::max<int64_t>(count, 0)); }

}  // namespace

std::vector<Array> inputs(Builder& b, const Call& call) {
  std::vector<Array> arrays;
  for (Value* tensor : call.required_tensors("tensors")) arrays.emplace_back(b, tensor);
  return arrays;
}

Array at_least(const Array& x, int64_t rank) { return x.unsqueeze(first_axes(rank - x.rank())); }

View at_least_view(const Shape& base, int64_t rank) {
  View view = {.kind = View::Kind::Unsqueeze, .shape = base};
  view.axes = first_axes(rank - std::ssize(base));
  if (rank == 3 && !view.axes.empty()) view.axes.back() = 2;
  for (const int64_t axis : view.axes) view.shape.insert(view.shape.begin() + axis, 1);
  return view;
}

Shape broadcast_shapes(const Shape& first, const Shape& second) {
  if (first.size() < second.size()) return broadcast_shapes(second, first);
  Shape shape = first;
  const size_t skipped = first.size() - second.size();
  for (size_t i = 0; i < second.size(); ++i) {
    shape[skipped + i] = sym::broadcast(shape[skipped + i], second[i]);
  }
  return shape;
}

Array broadcast_for_assignment(const Array& x, const Shape& shape) {
  return x.squeeze(first_axes(x.rank() - std::ssize(shape))).expand(shape);
}

}  // namespace onnxsmith::aten::layout
