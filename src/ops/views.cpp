#include "ops/views.h"

#include <algorithm>

#include "base/error.h"
#include "ops/arguments.h"

namespace onnxsmith::ops {
namespace {

using ir::Op;
using sym::Expr;

/// No axis is this long, and sums of such numbers do not overflow.
constexpr int64_t kBeyondAnySize = int64_t{1} << 48;

std::optional<int64_t> input_rank(const ir::Node& node) {
  const ir::Value* input = node.input(0);
  return input != nullptr && input->has_shape() ? std::optional(input->rank()) : std::nullopt;
}

/// Nothing where `normalize_axes` throws: such a node never runs, and no rule should touch it.
std::optional<Ints> valid_axes(const std::optional<Ints>& axes, int64_t rank) {
  if (!axes) return std::nullopt;
  try {
    return normalize_axes(*axes, rank);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<Ints> sorted(std::optional<Ints> axes) {
  if (axes) std::ranges::sort(*axes);
  return axes;
}

std::optional<int64_t> axis_attribute(const ir::Node& node, int64_t otherwise) {
  const auto rank = input_rank(node);
  if (!rank) return std::nullopt;
  const auto axes = valid_axes(Ints{node.attributes.integer("axis", otherwise)}, *rank);
  return axes ? std::optional(axes->front()) : std::nullopt;
}

std::optional<Ints> axes_of_size_one(const ir::Shape& shape) {
  Ints axes;
  for (size_t i = 0; i < shape.size(); ++i) {
    const auto is_one = sym::decide_equal(shape[i], 1);
    if (!is_one) return std::nullopt;
    if (*is_one) axes.push_back(static_cast<int64_t>(i));
  }
  return axes;
}

/// Whether a slice's bound counts from the end of the axis.
std::optional<bool> counts_from_end(const Expr& bound, const Expr& size) {
  if (const auto negative = sym::decide_less(bound, 0)) return negative;
  // `size - 1` is negative only on an empty axis, where it makes no difference.
  return sym::known_at_most(size - 1, bound) ? std::optional(false) : std::nullopt;
}

Expr tamed(const Expr& bound) {
  if (!bound.is_constant()) return bound;
  return std::clamp(*bound.constant(), -kBeyondAnySize, kBeyondAnySize);
}

bool is_reduce(Op op) { return op >= Op::ReduceL1 && op <= Op::ReduceSumSquare; }

}  // namespace

int64_t normalize_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

std::optional<Ints> constant_ints(const ir::Value* value) {
  const auto elements = known_elements(value);
  return elements ? sym::constants(*elements) : std::nullopt;
}

std::optional<double> constant_scalar(const ir::Value* value) {
  if (value != nullptr && value->contents && value->contents->size() == 1) {
    if (const auto number = value->contents->front().constant())
      return static_cast<double>(*number);
  }
  const auto tensor = constant_tensor(value);
  if (!tensor || tensor->size() != 1 || !is_arithmetic(tensor->dtype())) return std::nullopt;
  return tensor->to_doubles()[0];
}

std::optional<Ints> permutation(const ir::Node& node) {
  if (!node.is(Op::Transpose)) return std::nullopt;
  const auto rank = input_rank(node);
  if (const auto* perm = node.attributes.get<Ints>("perm")) {
    if (rank && *rank != std::ssize(*perm)) return std::nullopt;
    return valid_axes(*perm, std::ssize(*perm));
  }
  if (!rank || node.attributes.has("perm")) return std::nullopt;
  Ints reversed = all_axes(*rank);
  std::ranges::reverse(reversed);
  return reversed;
}

std::optional<Ints> squeeze_axes(const ir::Node& node) {
  if (!node.is(Op::Squeeze) && !node.is(Op::Unsqueeze)) return std::nullopt;
  const auto rank = input_rank(node);
  const auto axes = constant_argument(node, "axes", 1);
  if (!rank || !axes) return std::nullopt;
  if (node.is(Op::Unsqueeze)) return sorted(valid_axes(axes, *rank + std::ssize(*axes)));
  if (!axes->empty()) return sorted(valid_axes(axes, *rank));
  auto ones = axes_of_size_one(node.input(0)->shape());
  // Runtimes disagree on whether an empty list means no axis or all of size 1.
  const bool listed = node.input(1) != nullptr || node.attributes.has("axes");
  return listed && ones && !ones->empty() ? std::nullopt : ones;
}

std::optional<std::vector<SliceRange>> slice_ranges(const ir::Node& node) {
  const auto rank = input_rank(node);
  if (!node.is(Op::Slice) || !rank) return std::nullopt;
  const auto starts = integer_argument(node, "starts", 1);
  const auto ends = integer_argument(node, "ends", 2);
  auto axes = constant_argument(node, "axes", 3);
  auto steps = constant_argument(node, "steps", 4);
  if (!starts || !ends || !axes || !steps) return std::nullopt;
  const size_t count = starts->size();
  if (steps->empty()) steps->assign(count, 1);
  axes = valid_axes(axes->empty() ? all_axes(std::ssize(*starts)) : axes, *rank);
  if (!axes || ends->size() != count || axes->size() != count || steps->size() != count) {
    return std::nullopt;
  }
  std::vector<SliceRange> ranges;
  for (size_t i = 0; i < count; ++i) {
    if ((*steps)[i] == 0) return std::nullopt;
    ranges.push_back({(*axes)[i], (*starts)[i], (*ends)[i], (*steps)[i]});
  }
  return ranges;
}

Picked pick(const SliceRange& range, const Expr& size) {
  if (size == 0) return {0, 0};
  const Expr start = tamed(range.start);
  const Expr end = tamed(range.end);
  const int64_t step = *tamed(range.step).constant();
  const auto start_wraps = counts_from_end(start, size);
  const auto end_wraps = counts_from_end(end, size);
  // ONNX Runtime reads the largest integers as "to the end" in either direction; ONNX does not.
  const bool open = end == kBeyondAnySize || end == std::numeric_limits<int32_t>::max();
  if (!start_wraps || !end_wraps || step == 0 || (step < 0 && open)) {
    return {Expr::unknown(), Expr::unknown({0, size.range().max})};
  }
  const auto from_end = [&](const Expr& bound, int64_t lowest) {
    return bound == -kBeyondAnySize ? lowest : sym::max(size + bound, lowest);
  };
  if (step < 0) {
    const Expr first = start == kBeyondAnySize
                           ? size - 1
                           : sym::min(*start_wraps ? from_end(start, 0) : start, size - 1);
    const Expr stop = *end_wraps ? from_end(end, -1) : end;
    return {first, sym::ceil_div(sym::max(first - stop, 0), -step)};
  }
  if (start == kBeyondAnySize || end == -kBeyondAnySize) return {0, 0};
  const Expr unclamped = start == -kBeyondAnySize ? 0 : (*start_wraps ? size + start : start);
  const Expr first = sym::max(unclamped, 0);
  const Expr stop = open ? size : (*end_wraps ? size + end : sym::min(end, size));
  // stop - first, in a form that simplifies.
  const Expr span = sym::min(stop - unclamped, stop);
  return {size.is_constant() ? sym::min(first, size) : first,
          sym::ceil_div(sym::max(span, 0), step)};
}

std::optional<Split> as_split(const ir::Node& node) {
  if (!node.is(Op::Split)) return std::nullopt;
  const auto axis = axis_attribute(node, 0);
  auto sizes = integer_argument(node, "split", 1);
  const int64_t parts = std::ssize(node.outputs());
  if (!axis || !sizes || parts == 0) return std::nullopt;
  if (!sizes->empty()) {
    return std::ssize(*sizes) == parts ? std::optional(Split{*axis, *sizes}) : std::nullopt;
  }
  const Expr& size = node.input(0)->dim(*axis);
  if (!node.attributes.has("num_outputs")) {
    return Split{*axis, ir::Shape(parts, sym::floor_div(size, parts))};
  }
  if (node.attributes.integer("num_outputs", 0) != parts) return std::nullopt;
  sizes->assign(parts, sym::ceil_div(size, parts));
  sizes->back() = size - sizes->front() * (parts - 1);
  return Split{*axis, *sizes};
}

std::optional<Pad> as_pad(const ir::Node& node) {
  const auto rank = input_rank(node);
  if (!node.is(Op::Pad) || !rank) return std::nullopt;
  const auto widths = integer_argument(node, "pads", 1);
  const auto axes =
      valid_axes(node.input(3) != nullptr ? constant_ints(node.input(3)) : all_axes(*rank), *rank);
  if (!widths || !axes || widths->size() != 2 * axes->size()) return std::nullopt;
  Pad pad = {.begin = ir::Shape(*rank),
             .end = ir::Shape(*rank),
             .mode = node.attributes.text("mode", "constant"),
             .value = node.input(2) != nullptr ? constant_scalar(node.input(2))
                                               : node.attributes.real("value", 0)};
  for (size_t i = 0; i < axes->size(); ++i) {
    pad.begin[(*axes)[i]] = (*widths)[i];
    pad.end[(*axes)[i]] = (*widths)[i + axes->size()];
  }
  return pad;
}

std::optional<Clip> as_clip(const ir::Node& node) {
  if (!node.is(Op::Clip)) return std::nullopt;
  Clip clip = {constant_scalar(node.input(1)), constant_scalar(node.input(2))};
  if (node.input(1) != nullptr && !clip.min) return std::nullopt;
  if (node.input(2) != nullptr && !clip.max) return std::nullopt;
  if (node.attributes.has("min")) clip.min = node.attributes.real("min", 0);
  if (node.attributes.has("max")) clip.max = node.attributes.real("max", 0);
  return clip;
}

std::optional<Reduce> as_reduce(const ir::Node& node) {
  const auto rank = input_rank(node);
  if (!is_reduce(node.op()) || !rank) return std::nullopt;
  const auto axes = sorted(valid_axes(constant_argument(node, "axes", 1), *rank));
  if (!axes) return std::nullopt;
  const bool all = axes->empty() && node.attributes.integer("noop_with_empty_axes", 0) == 0;
  return Reduce{all ? all_axes(*rank) : *axes, node.attributes.integer("keepdims", 1) != 0};
}

std::optional<int64_t> softmax_axis(const ir::Node& node) {
  if (!node.is(Op::Softmax) && !node.is(Op::LogSoftmax) && !node.is(Op::Hardmax)) {
    return std::nullopt;
  }
  if (node.opset() >= 13) return axis_attribute(node, -1);
  const auto axis = axis_attribute(node, 1);
  return axis && *axis == node.input(0)->rank() - 1 ? axis : std::nullopt;
}

}  // namespace onnxsmith::ops
