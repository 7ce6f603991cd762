// The operations of layout.h that take parts of a tensor or put parts together.
#include <algorithm>
#include <string>

#include "base/error.h"
#include "emit/arithmetic.h"
#include "emit/layout.h"
#include "ops/schema.h"
#include "tensor/recipes.h"

namespace onnxsmith::emit {
namespace {

/// The ranges that cut something, with an end at the axis's own size made constant.
std::vector<ops::SliceRange> effective_ranges(const Value* x,
                                              std::span<const ops::SliceRange> ranges) {
  std::vector<ops::SliceRange> kept;
  for (ops::SliceRange range : ranges) {
    if (range.step == 0) fail("a slice cannot have a step of 0");
    if (x->has_shape()) {
      range.axis = ops::normalize_axis(range.axis, x->rank());
      const Expr& size = x->dim(range.axis);
      if (range.step > 0 && !range.end.is_constant() && sym::known_at_most(size, range.end)) {
        range.end = kToEnd;
      }
      const ops::Picked picked = ops::pick(range, size);
      if (range.step == 1 && picked.count == size) continue;
    }
    kept.push_back(range);
  }
  return kept;
}

std::optional<Tensor> slice_small_constant(const Value* x,
                                           std::span<const ops::SliceRange> ranges) {
  if (small_constant(x) == nullptr) return std::nullopt;
  Tensor result = *x->constant();
  for (const ops::SliceRange& range : ranges) {
    const auto [start, count] = ops::pick(range, x->dim(range.axis));
    if (!start.is_constant() || !count.is_constant() || count == 0) return std::nullopt;
    result = tensor::slice(result, range.axis, *start.constant(), *count.constant(), range.step);
  }
  return result;
}

bool all_zero(const Shape& widths) {
  return std::ranges::count(widths, Expr(0)) == std::ssize(widths);
}

/// Pads axis by axis with Concat, for what the opset's Pad cannot do.
Value* pad_by_concat(Builder& b, Value* x, const Shape& begin, const Shape& end, bool wraps,
                     Value* value) {
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    const Expr before = sym::max(begin[axis], 0);
    const Expr after = sym::max(end[axis], 0);
    const Expr size = x->dim(axis);
    const auto border = [&](const Expr& width, const Expr& wrapped_from) {
      if (wraps) return slice(b, x, axis, wrapped_from, wrapped_from + width);
      Shape shape = x->shape();
      shape[axis] = width;
      return fill(b, value != nullptr ? value : b.scalar_like(x, 0), shape);
    };
    Values parts = {x};
    if (before != 0) parts.insert(parts.begin(), border(before, size - before));
    if (after != 0) parts.push_back(border(after, 0));
    x = slice(b, concat(b, parts, axis), axis, before - begin[axis], before + size + end[axis]);
  }
  return x;
}

}  // namespace

Value* slice(Builder& b, Value* x, std::span<const ops::SliceRange> ranges) {
  const std::vector<ops::SliceRange> cuts = effective_ranges(x, ranges);
  if (cuts.empty()) return x;
  if (const auto tensor = slice_small_constant(x, cuts)) return b.constant(*tensor);

  Shape starts;
  Shape ends;
  Ints axes;
  Ints steps;
  for (const ops::SliceRange& cut : cuts) {
    starts.push_back(cut.start);
    ends.push_back(cut.end);
    axes.push_back(cut.axis);
    steps.push_back(cut.step);
  }
  const bool strided = std::ranges::count(steps, 1) != std::ssize(steps);
  const auto fixed_starts = sym::constants(starts);
  const auto fixed_ends = sym::constants(ends);
  if (ops::has_attribute(Op::Slice, b.opset(), "starts") && fixed_starts && fixed_ends &&
      !strided) {
    return b.op(Op::Slice, {x}, {{"starts", *fixed_starts}, {"ends", *fixed_ends}, {"axes", axes}});
  }
  return b.op(Op::Slice, {x, b.vector(starts), b.vector(ends), b.ints(axes),
                          strided ? b.ints(steps) : nullptr});
}

Value* slice(Builder& b, Value* x, int64_t axis, const Expr& start, const Expr& end, int64_t step) {
  const ops::SliceRange range = {.axis = axis, .start = start, .end = end, .step = step};
  return slice(b, x, {&range, 1});
}

Value* select(Builder& b, Value* x, int64_t axis, const Expr& index) {
  constexpr int kFirstWithNegativeIndices = 11;
  const bool wraps = sym::known_less(index, 0) &&
                     (b.opset() < kFirstWithNegativeIndices || small_constant(x) != nullptr);
  const Expr position = wraps ? index + x->dim(axis) : index;
  if (small_constant(x) != nullptr && position.is_constant()) {
    return squeeze(b, slice(b, x, axis, position, position + 1), {axis});
  }
  return gather(b, x, axis, b.integer(position));
}

Value* gather(Builder& b, Value* x, int64_t axis, Value* indices) {
  if (indices->dtype() != DType::Int32) indices = cast(b, indices, DType::Int64);
  if (axis < 0) axis = ops::normalize_axis(axis, x->rank());
  return b.op(Op::Gather, {x, indices}, {{"axis", axis}});
}

Value* concat(Builder& b, const Values& parts, int64_t axis) {
  if (parts.empty()) fail("there is nothing to concatenate");
  if (parts.size() == 1) return parts[0];
  if (axis < 0) axis = ops::normalize_axis(axis, parts[0]->rank());
  std::vector<Tensor> tensors;
  for (const Value* part : parts) {
    if (const Tensor* tensor = small_constant(part)) tensors.push_back(*tensor);
  }
  if (tensors.size() == parts.size()) return b.constant(tensor::concat(tensors, axis));
  return b.op(Op::Concat, parts, {{"axis", axis}});
}

Values split(Builder& b, Value* x, int64_t axis, const Shape& sizes) {
  if (axis < 0) axis = ops::normalize_axis(axis, x->rank());
  const auto fixed = sym::constants(sizes);
  const bool as_attribute = ops::has_attribute(Op::Split, b.opset(), "split");
  if (sizes.size() > 1 && small_constant(x) == nullptr) {
    if (!as_attribute) return b.op(Op::Split, {x, b.vector(sizes)}, {{"axis", axis}}, sizes.size());
    if (fixed) return b.op(Op::Split, {x}, {{"axis", axis}, {"split", *fixed}}, sizes.size());
  }
  Values parts;
  Expr start = 0;
  for (const Expr& size : sizes) {
    parts.push_back(slice(b, x, axis, start, start + size));
    start = start + size;
  }
  return parts;
}

Value* pad(Builder& b, Value* x, const Shape& begin, const Shape& end, std::string_view mode,
           Value* value) {
  if (all_zero(begin) && all_zero(end)) return x;
  // ONNX's own "wrap" came in opset 19, and few runtimes have it. This one needs widths from 0 to
  // the size of the axis.
  if (mode == "wrap") return pad_by_concat(b, x, begin, end, true, nullptr);

  Shape widths = begin;
  widths.insert(widths.end(), end.begin(), end.end());
  Attributes attributes;
  if (mode != "constant") attributes.set("mode", std::string(mode));
  if (!ops::has_attribute(Op::Pad, b.opset(), "pads")) {
    return b.op(Op::Pad, {x, b.vector(widths), value}, attributes);
  }

  const auto fixed = sym::constants(widths);
  const auto number = value != nullptr ? ops::constant_scalar(value) : 0.0;
  const bool fits = fixed && number && static_cast<float>(*number) == *number;
  if (mode == "constant" && !(fits && is_float(x->dtype()))) {
    return pad_by_concat(b, x, begin, end, false, value);
  }
  if (!fits) unsupported("{} padding by a dynamic amount needs opset 11", mode);
  attributes.set("pads", *fixed);
  if (*number != 0) attributes.set("value", static_cast<float>(*number));
  return b.op(Op::Pad, {x}, attributes);
}

}  // namespace onnxsmith::emit
