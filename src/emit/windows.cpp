#include "emit/windows.h"

#include <algorithm>

#include "base/error.h"
#include "emit/floats.h"
#include "emit/layout.h"
#include "emit/normalization.h"

namespace onnxsmith::emit {
namespace {

// Larger than any index, and exact where a reduction goes through float64.
constexpr int64_t kNoIndex = int64_t{1} << 52;

bool all_equal(const Ints& values, int64_t expected) {
  return std::count(values.begin(), values.end(), expected) == std::ssize(values);
}

// Half precision stays with the operator; the builder widens it where the opset asks for that.
bool has_kernel(const Builder& b, Op op, const Value* x) {
  return working_type(x->dtype()) == DType::Float32 || b.supports(op, x->dtype());
}

// Empty if it is dynamic.
Ints kernel_of(const Value* weight) {
  return sym::constants(std::span(weight->shape()).subspan(2)).value_or(Ints{});
}

Value* native_conv(Builder& b, Op op, const Values& inputs, Attributes attributes, int64_t groups) {
  attributes.set("group", groups);
  return b.op(op, inputs, std::move(attributes));
}

void require_static_kernel(const Window& window, const Value* x) {
  if (window.kernel.empty()) {
    unsupported("a convolution in {} needs a kernel of constant size", name(x->dtype()));
  }
}

// Puts stride - 1 zeros after each element of an axis.
Value* spread(Builder& b, Value* x, int64_t axis, int64_t stride) {
  if (stride == 1) return x;
  Shape shape = x->shape();
  shape[axis] = shape[axis] * stride;
  Shape zeros(x->rank() + 1, 0);
  zeros[axis + 1] = stride - 1;
  return reshape(b, pad(b, unsqueeze(b, x, {axis + 1}), Shape(zeros.size(), 0), zeros), shape);
}

Value* pad_with_least(Builder& b, Value* x, const Window& window) {
  const double least = is_float(x->dtype()) ? -kInfinite : lowest(x->dtype());
  return pad_for(b, x, window, b.scalar_like(x, least));
}

Maxima gathered_max_pool(Builder& b, Value* x, const Window& window) {
  const auto spatial = static_cast<int64_t>(window.rank());
  Maxima maxima = {pad_with_least(b, x, window),
                   pad_for(b, Maxima::of(b, x, spatial).indices, window, b.integer(kNoIndex))};
  for (int64_t axis = 0; axis < spatial; ++axis) {
    const Expr count = window.count(axis, x->dim(2 + axis));
    maxima = maxima.pooled(b, axis - spatial, window_positions(b, window, axis, count));
  }
  return maxima;
}

}  // namespace

Attributes window_attributes(const Window& window, bool always_dilations) {
  Ints pads = window.begin;
  pads.insert(pads.end(), window.end.begin(), window.end.end());
  Attributes attributes = {{"strides", window.strides}, {"pads", pads}};
  if (!window.kernel.empty()) attributes.set("kernel_shape", window.kernel);
  if (always_dilations || !all_equal(window.dilations, 1)) {
    attributes.set("dilations", window.dilations);
  }
  return attributes;
}

Value* pad_for(Builder& b, Value* x, const Window& window, Value* value) {
  Shape begin(x->rank() - window.rank(), 0);
  Shape end = begin;
  begin.insert(begin.end(), window.begin.begin(), window.begin.end());
  end.insert(end.end(), window.end.begin(), window.end.end());
  return pad(b, x, begin, end, "constant", value);
}

Value* window_positions(Builder& b, const Window& window, size_t axis, const Expr& count) {
  Value* starts = scaled(b, iota(b, count), window.strides[axis]);
  Value* offsets = scaled(b, iota(b, window.kernel[axis]), window.dilations[axis]);
  return add(b, unsqueeze(b, offsets, {1}), starts);
}

Value* unfold(Builder& b, Value* x, const Window& window) {
  Value* windows = pad_for(b, x, window);
  const auto spatial = static_cast<int64_t>(window.rank());
  Ints order = axes_from(0, 2 + 2 * spatial);
  for (int64_t axis = spatial - 1; axis >= 0; --axis) {
    const Expr count = window.count(axis, x->dim(2 + axis));
    windows = gather(b, windows, 2 + axis, window_positions(b, window, axis, count));
    order[2 + axis] = 2 + 2 * axis;
    order[2 + spatial + axis] = 3 + 2 * axis;
  }
  return transpose(b, windows, order);
}

Value* fold(Builder& b, Value* columns, const Shape& sizes, const Window& window) {
  if (b.supports(Op::Col2Im, columns->dtype())) {
    Attributes attributes = window_attributes(window, false);
    attributes.erase("kernel_shape");
    return b.op(Op::Col2Im, {columns, b.vector(sizes), b.ints(window.kernel)}, attributes);
  }

  // A transposed convolution of each channel, whose k-th filter is 1 at the k-th place.
  const int64_t taps = element_count(window.kernel);
  const Expr channels = floor_div(columns->dim(1), taps);
  Shape planes = {columns->dim(0) * channels, taps};
  Shape filters = {taps, 1};
  Shape result = {columns->dim(0), channels};
  std::vector<ops::SliceRange> inside;
  Window unpadded = window;
  Ints overhang;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    planes.push_back(window.count(axis, sizes[axis]));
    filters.emplace_back(window.kernel[axis]);
    result.push_back(sizes[axis]);
    inside.push_back(
        {std::ssize(result) - 1, window.begin[axis], window.begin[axis] + sizes[axis]});
    overhang.push_back(window.strides[axis] - 1);
    unpadded.begin[axis] = unpadded.end[axis] = 0;
  }
  Value* identity = equal(b, unsqueeze(b, iota(b, taps), {1}), iota(b, taps));
  Value* weight = reshape(b, cast(b, identity, columns->dtype()), filters);
  Value* sums =
      conv_transpose(b, reshape(b, columns, planes), weight, nullptr, unpadded, overhang, 1);
  return reshape(b, slice(b, sums, inside), result);
}

Value* apply_filters(Builder& b, Value* windows, Value* weight, Value* bias, int64_t groups,
                     const Shape& result) {
  const Expr depth = sym::product(std::span(weight->shape()).subspan(1));
  const Expr places = sym::product(std::span(result).subspan(2));
  Value* columns = reshape(b, windows, {result[0], groups, depth, places});
  Value* filters = reshape(b, weight, {groups, floor_div(weight->dim(0), groups), depth});
  Value* product = reshape(b, b.op(Op::MatMul, {filters, columns}), result);
  return scale_and_shift(b, product, nullptr, along_channels(b, bias, product->rank()));
}

Value* conv(Builder& b, Value* x, Value* weight, Value* bias, Window window, int64_t groups) {
  window.kernel = kernel_of(weight);
  if (has_kernel(b, Op::Conv, x)) {
    return native_conv(b, Op::Conv, {x, weight, bias}, window_attributes(window, true), groups);
  }
  require_static_kernel(window, x);
  Shape result = {x->dim(0), weight->dim(0)};
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    result.push_back(window.count(axis, x->shape()[2 + axis]));
  }
  return apply_filters(b, unfold(b, x, window), weight, bias, groups, result);
}

Value* conv_transpose(Builder& b, Value* x, Value* weight, Value* bias, Window window,
                      const Ints& output_padding, int64_t groups) {
  window.kernel = kernel_of(weight);
  if (has_kernel(b, Op::ConvTranspose, x)) {
    // ONNX Runtime wants less output padding than the stride. Zeros after the input give the rest.
    Shape zeros(x->rank(), 0);
    Ints rest = output_padding;
    for (size_t axis = 0; axis < window.rank(); ++axis) {
      zeros[2 + axis] = rest[axis] / window.strides[axis];
      rest[axis] %= window.strides[axis];
    }
    x = pad(b, x, Shape(zeros.size(), 0), zeros);
    Attributes attributes = window_attributes(window, true);
    if (!all_equal(rest, 0)) attributes.set("output_padding", rest);
    return native_conv(b, Op::ConvTranspose, {x, weight, bias}, std::move(attributes), groups);
  }

  // A plain convolution of the spread input, by the mirrored kernel with its channels swapped.
  require_static_kernel(window, x);
  Shape grouped = weight->shape();
  grouped[0] = floor_div(grouped[0], groups);
  Shape swapped = grouped;
  swapped[0] = grouped[1] * groups;
  swapped[1] = grouped[0];
  grouped.insert(grouped.begin(), groups);
  weight = reshape(b, swap_axes(b, reshape(b, weight, grouped), 1, 2), swapped);
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const auto at = static_cast<int64_t>(2 + axis);
    weight = slice(b, weight, at, -1, -kToEnd, -1);
    x = spread(b, x, at, window.strides[axis]);
    window.begin[axis] = window.span(axis) - 1 - window.begin[axis];
    window.end[axis] =
        window.span(axis) - window.strides[axis] - window.end[axis] + output_padding[axis];
    window.strides[axis] = 1;
  }
  return conv(b, x, weight, bias, window, groups);
}

Value* pixel_shuffle(Builder& b, Value* x, int64_t block) {
  // Opset 10 only has the other order of channels.
  if (x->rank() == 4 && b.opset() >= 11 && b.supports(Op::DepthToSpace, x->dtype())) {
    return b.op(Op::DepthToSpace, {x}, {{"blocksize", block}, {"mode", "CRD"}});
  }
  Shape result = x->shape();
  result.resize(result.size() - 3);
  result.push_back(floor_div(x->dim(-3), block * block));
  Value* blocks = reshape(b, x, {sym::product(result), block, block, x->dim(-2), x->dim(-1)});
  result.insert(result.end(), {x->dim(-2) * block, x->dim(-1) * block});
  return reshape(b, transpose(b, blocks, {0, 3, 1, 4, 2}), result);
}

Value* window_sums(Builder& b, Value* x, const Window& window) {
  Value* sums = pad_for(b, x, window);
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t at = x->rank() - static_cast<int64_t>(window.rank() - axis);
    Value* positions = window_positions(b, window, axis, window.count(axis, x->dim(at)));
    sums = reduce(b, Op::ReduceSum, gather(b, sums, at, positions), {at}, false);
  }
  return sums;
}

Value* average_pool(Builder& b, Value* x, const Window& window, bool count_padding) {
  if (has_kernel(b, Op::AveragePool, x)) {
    Attributes attributes = window_attributes(window, false);
    attributes.set("count_include_pad", count_padding ? 1 : 0);
    return b.op(Op::AveragePool, {x}, std::move(attributes));
  }
  Value* sums = window_sums(b, x, window);
  if (count_padding) return divided(b, sums, element_count(window.kernel));
  Value* ones = fill(b, b.scalar_like(x, 1), Shape(x->shape().begin() + 2, x->shape().end()));
  return div(b, sums, window_sums(b, ones, window));
}

Maxima Maxima::of(Builder& b, Value* x, int64_t spatial) {
  const Shape plane(x->shape().end() - spatial, x->shape().end());
  return {x, reshape(b, iota(b, sym::product(plane)), plane)};
}

Maxima Maxima::over(Builder& b, int64_t axis) const {
  Value* best = reduce(b, Op::ReduceMax, values, {axis}, false);
  Value* beaten = less(b, values, unsqueeze(b, best, {axis}));
  Value* places = where(b, beaten, b.integer(kNoIndex), indices);
  return {best, reduce(b, Op::ReduceMin, places, {axis}, false)};
}

Maxima Maxima::pooled(Builder& b, int64_t axis, Value* positions) const {
  const Maxima taps = {gather(b, values, axis, positions), gather(b, indices, axis, positions)};
  return taps.over(b, axis - 1);
}

Maxima max_pool(Builder& b, Value* x, const Window& window) {
  if (!has_kernel(b, Op::MaxPool, x)) return gathered_max_pool(b, x, window);
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (std::max(window.begin[axis], window.end[axis]) < window.kernel[axis]) continue;
    // ONNX Runtime wants less padding than the kernel's size, however far it is dilated.
    Window unpadded = window;
    unpadded.begin = unpadded.end = Ints(window.rank(), 0);
    Value* padded = pad_with_least(b, x, window);
    return {max_pool(b, padded, unpadded).values, gathered_max_pool(b, x, window).indices};
  }
  const Attributes attributes = window_attributes(window, false);
  Value* values = b.op(Op::MaxPool, {x}, attributes);
  // ONNX counts through batch and channels too.
  Value* flat = b.op(Op::MaxPool, {x}, attributes, 2)[1];
  return {values, b.op(Op::Mod, {flat, b.integer(sym::product(std::span(x->shape()).subspan(2)))})};
}

}  // namespace onnxsmith::emit
