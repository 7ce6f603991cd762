#include "opt/attention/pairs.h"

#include <algorithm>

#include "opt/attention/trace.h"
#include "opt/layout/families.h"
#include "tensor/recipes.h"

namespace onnxsmith::opt::attention {
namespace {

constexpr int kDeepest = 8;

std::optional<View> halved(const View& table, bool interleaved, int depth);

bool constant_agrees(const Tensor& tensor, int64_t axis, bool interleaved) {
  const int64_t half = tensor.dims()[axis] / 2;
  const int64_t step = interleaved ? 2 : 1;
  return tensor::slice(tensor, axis, 0, half, step) ==
         tensor::slice(tensor, axis, interleaved ? 1 : half, half, step);
}

/// Whether the pairs agree along an axis of `value`, once that is broadcast to `shape`.
bool operand_agrees(Value* value, const Shape& shape, int64_t axis, bool interleaved, int depth) {
  const auto traced = trace(value);
  auto view = traced ? traced->broadcast(shape) : traced;
  if (!view) return false;
  std::swap(view->axes[axis], view->axes.back());
  return halved(*view, interleaved, depth + 1).has_value();
}

bool agrees(const Value* value, int64_t axis, bool interleaved, int depth) {
  if (const Tensor* tensor = value->constant()) return constant_agrees(*tensor, axis, interleaved);
  const Node* node = value->producer();
  if (node == nullptr || depth > kDeepest || !layout::is_shaped(*node)) return false;
  switch (node->op()) {
    case Op::Add:
    case Op::Cast:
    case Op::Cos:
    case Op::Div:
    case Op::Mul:
    case Op::Sin:
      return std::ranges::all_of(node->inputs(), [&](Value* input) {
        return operand_agrees(input, value->shape(), axis, interleaved, depth);
      });
    case Op::Concat:
      return layout::axis_of(*node) == axis && (!interleaved || value->dim(axis) == 2) &&
             node->inputs().size() == 2 && node->input(0) == node->input(1);
    case Op::Gather: {
      Value* data = node->input(0);
      const int64_t data_axis = axis - value->rank() + data->rank();
      return data_axis > layout::axis_of(*node) &&
             operand_agrees(data, data->shape(), data_axis, interleaved, depth);
    }
    default:
      return false;
  }
}

/// Whether the table's last axis is a whole axis of its base, along which the pairs agree.
bool base_agrees(const View& table, bool interleaved, int depth) {
  const Axis& last = table.axes.back();
  if (last.size() != 1) return false;
  const Expr span = last[0].size * last[0].stride;
  const auto leaves_it_whole = [&](const Run& run) {
    return sym::exact_div(run.stride, span) ||
           sym::exact_div(last[0].stride, run.size * run.stride);
  };
  const Axis others = View{.axes = {table.axes.begin(), table.axes.end() - 1}}.runs();
  if (!sym::exact_div(table.offset, span) || !std::ranges::all_of(others, leaves_it_whole))
    return false;
  const std::vector<Axis> own = View::of(table.base).axes;
  auto axis = std::ranges::find(own, last);
  // Neighbours may have an axis of their own.
  if (axis == own.end() && interleaved) axis = std::ranges::find(own, Axis{{2, last[0].stride}});
  return axis != own.end() && agrees(table.base, axis - own.begin(), interleaved, depth);
}

std::optional<View> halved(const View& table, bool interleaved, int depth) {
  Shape shape = table.shape();
  const auto half = sym::exact_div(shape.back(), 2);
  if (!half) return std::nullopt;
  shape.back() = *half;
  const int64_t pair = std::ssize(shape) - (interleaved ? 0 : 1);
  shape.insert(shape.begin() + pair, 2);
  auto view = table.reshaped(shape);
  if (!view || !(only_repeats(view->axes[pair]) || base_agrees(table, interleaved, depth))) {
    return std::nullopt;
  }
  view->axes.erase(view->axes.begin() + pair);
  return view;
}

}  // namespace

std::optional<View> one_of_each_pair(const View& table, bool interleaved) {
  return halved(table, interleaved, 0);
}

}  // namespace onnxsmith::opt::attention
