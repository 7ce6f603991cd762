#include "opt/attention/triangle.h"

#include <algorithm>

#include "ops/arguments.h"
#include "ops/views.h"
#include "opt/attention/trace.h"

namespace onnxsmith::opt::attention {
namespace {

constexpr int kDeepest = 8;

using Found = std::optional<Triangle>;

Found of_view(const View& view, int depth);

bool stack_repeats(const View& view) {
  return view.axes.size() >= 2 && std::all_of(view.axes.begin(), view.axes.end() - 2, only_repeats);
}

Found of_constant(const Tensor& tensor) {
  const int64_t columns = tensor.dims().back();
  const int64_t rows = tensor.dims()[tensor.rank() - 2];
  if (columns < 2 || !is_arithmetic(tensor.dtype())) return std::nullopt;
  const std::vector<double> values = tensor.to_doubles();
  const Triangle triangle = {values[0], values[1]};
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const bool is_lower = i % columns <= i / columns % rows;
    if (values[i] != (is_lower ? triangle.lower : triangle.upper)) return std::nullopt;
  }
  return triangle;
}

/// An input of `node`, broadcast to its result.
std::optional<View> operand(const Node& node, size_t index) {
  const auto view = trace(node.input(index));
  return view ? view->broadcast(node.output()->shape()) : view;
}

/// 0, 1, 2, ...
bool counts_up(const Value* value) {
  if (const Node* range = value->producer(Op::Range)) {
    return ops::constant_scalar(range->input(0)) == 0 && ops::constant_scalar(range->input(2)) == 1;
  }
  const auto numbers = ops::constant_ints(value);
  return numbers && *numbers == ops::all_axes(std::ssize(*numbers));
}

/// Whether each element is its own position along `axis`, which counts from the end.
bool holds_positions(const std::optional<View>& view, size_t axis) {
  if (!view || view->offset != 0 || !counts_up(view->base)) return false;
  std::vector<Axis> axes = view->without_repeats().axes;
  Axis& runs = axes[axes.size() - axis];
  if (runs.size() != 1 || runs[0].stride != 1) return false;
  runs.clear();
  return std::ranges::all_of(axes, &Axis::empty);
}

Found of_comparison(const Node& node) {
  // Less and GreaterOrEqual change at the diagonal with the row first, and the others with it last.
  const size_t row = node.is(Op::Less) || node.is(Op::GreaterOrEqual) ? 0 : 1;
  if (!holds_positions(operand(node, row), 2) || !holds_positions(operand(node, 1 - row), 1)) {
    return std::nullopt;
  }
  return node.is(Op::Less) || node.is(Op::Greater) ? Triangle{0, 1} : Triangle{1, 0};
}

/// The number that all elements are.
std::optional<double> uniform(Value* value) {
  const auto view = trace(value);
  if (!view) return std::nullopt;
  if (const Tensor* tensor = view->base->constant()) return tensor->uniform_value();
  const Node* fill = view->base->producer(Op::ConstantOfShape);
  if (fill == nullptr) return std::nullopt;
  const Tensor* number = fill->attributes.get<Tensor>("value");
  return number != nullptr ? number->uniform_value() : 0;
}

Found of_input(const Node& node, size_t index, int depth) {
  if (const auto number = uniform(node.input(index))) return Triangle{*number, *number};
  const auto view = operand(node, index);
  return view ? of_view(*view, depth + 1) : std::nullopt;
}

Found of_trilu(const Node& node, int depth) {
  const bool keeps_upper = node.attributes.integer("upper", 1) != 0;
  const auto diagonal = node.input(1) != nullptr ? ops::constant_scalar(node.input(1)) : 0;
  const Found x = diagonal == (keeps_upper ? 1 : 0) ? of_input(node, 0, depth) : std::nullopt;
  if (!x) return x;
  return keeps_upper ? Triangle{0, x->upper} : Triangle{x->lower, 0};
}

/// What an elementwise node gives for these inputs.
std::optional<double> evaluate(const Node& node, const std::vector<double>& x) {
  const DType dtype = node.output()->dtype();
  switch (node.op()) {
    case Op::Cast:
      if (dtype == DType::Bool) return x[0] != 0;
      return x[0] == 0 || x[0] == 1 ? std::optional(x[0]) : std::nullopt;
    case Op::Not:
      return x[0] == 0;
    case Op::And:
      return x[0] != 0 && x[1] != 0;
    case Op::Equal:
      return x[0] == x[1];
    case Op::Where:
      return x[0] != 0 ? x[1] : x[2];
    case Op::Sub:
      return is_float(dtype) ? std::optional(x[0] - x[1]) : std::nullopt;
    case Op::Mul:
      return is_float(dtype) ? std::optional(x[0] * x[1]) : std::nullopt;
    default:
      return std::nullopt;
  }
}

Found of_elementwise(const Node& node, int depth) {
  std::vector<double> lower, upper;
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    const Found input = of_input(node, i, depth);
    if (!input) return input;
    lower.push_back(input->lower);
    upper.push_back(input->upper);
  }
  const auto below = evaluate(node, lower);
  const auto above = evaluate(node, upper);
  return below && above ? Found({*below, *above}) : std::nullopt;
}

Found of_value(const Value* value, int depth) {
  if (const Tensor* tensor = value->constant()) return of_constant(*tensor);
  const Node* node = value->producer();
  if (node == nullptr || depth > kDeepest) return std::nullopt;
  switch (node->op()) {
    case Op::Greater:
    case Op::GreaterOrEqual:
    case Op::Less:
    case Op::LessOrEqual:
      return of_comparison(*node);
    case Op::Trilu:
      return of_trilu(*node, depth);
    case Op::And:
    case Op::Cast:
    case Op::Equal:
    case Op::Mul:
    case Op::Not:
    case Op::Sub:
    case Op::Where:
      return of_elementwise(*node, depth);
    default:
      return std::nullopt;
  }
}

/// The view must be the upper left corner of its base's matrices.
Found of_view(const View& view, int depth) {
  if (!stack_repeats(view) || view.offset != 0 || view.base->rank() < 2) return std::nullopt;
  const Axis& rows = view.axes[view.axes.size() - 2];
  const Axis& columns = view.axes.back();
  if (rows.size() != 1 || rows[0].stride != view.base->dim(-1) ||
      !sym::known_at_most(rows[0].size, view.base->dim(-2)) || columns.size() != 1 ||
      columns[0].stride != 1) {
    return std::nullopt;
  }
  return of_value(view.base, depth);
}

}  // namespace

std::optional<Triangle> as_triangle(const View& view, const Expr& rows, const Expr& columns) {
  const Shape shape = view.shape();
  if (shape.size() < 2 || !spans(shape[shape.size() - 2], rows) || !spans(shape.back(), columns)) {
    return std::nullopt;
  }
  return of_view(view, 0);
}

}  // namespace onnxsmith::opt::attention
