// Convolutions, pools and resampling: operators on [batch, channels, spatial axes...].
#include <algorithm>
#include <cmath>

#include "ops/infer/inference.h"

namespace onnxsmith::ops {
namespace {

/// How a kernel slides along one axis.
struct Window {
  /// The extent of the kernel, with the gaps of its dilation.
  Expr extent;
  Expr pad_begin, pad_end;
  int64_t stride = 1;
  int64_t dilation = 1;
};

Ints per_axis(const Inference& in, std::string_view name, size_t count, int64_t otherwise) {
  Ints numbers = in.attributes.integers(name);
  if (numbers.empty()) numbers.assign(count, otherwise);
  if (numbers.size() != count) fail("{} needs {} entries", name, count);
  return numbers;
}

bool pads_to_same(const Inference& in) {
  return in.attributes.text("auto_pad", "").starts_with("SAME");
}

std::vector<Window> windows(const Inference& in, std::span<const Expr> kernel) {
  const size_t count = kernel.size();
  const Ints strides = per_axis(in, "strides", count, 1);
  const Ints dilations = per_axis(in, "dilations", count, 1);
  const bool valid = in.attributes.text("auto_pad", "") == "VALID";
  const Ints pads = valid ? Ints(2 * count) : per_axis(in, "pads", 2 * count, 0);
  std::vector<Window> result;
  for (size_t i = 0; i < count; ++i) {
    if (strides[i] < 1 || dilations[i] < 1) fail("strides and dilations must be positive");
    result.push_back(
        {(kernel[i] - 1) * dilations[i] + 1, pads[i], pads[i + count], strides[i], dilations[i]});
  }
  return result;
}

/// How far the window can move.
Expr room(const Expr& size, const Window& window) {
  return size + window.pad_begin + window.pad_end - window.extent;
}

/// The shapes of a convolution's input and weight, with the kernel's sizes from the attribute.
std::optional<std::pair<Shape, Shape>> conv_operands(const Inference& in, size_t weight) {
  const Shape* either = in.shape(0, 3) != nullptr ? in.shape() : in.shape(weight, 3);
  if (either == nullptr) return std::nullopt;
  Shape w = in.shape_of_rank(weight, either->size());
  const Ints kernel = in.attributes.integers("kernel_shape");
  if (kernel.size() + 2 == w.size()) std::ranges::copy(kernel, w.begin() + 2);
  return std::pair(in.shape_of_rank(0, either->size()), std::move(w));
}

void infer_conv(Inference& in) {
  const bool quantized = in.node.is(Op::QLinearConv);
  const DType dtype = in.node.is(Op::ConvInteger) ? DType::Int32 : in.dtype(quantized ? 7 : 0);
  auto operands = conv_operands(in, quantized ? 3 : 1);
  if (!operands) return in.set(0, dtype);
  auto& [shape, w] = *operands;
  shape[1] = w[0];
  size_t axis = 2;
  for (const Window& window : windows(in, std::span(w).subspan(2))) {
    Expr& size = shape[axis++];
    size = pads_to_same(in) ? sym::ceil_div(size, window.stride)
                            : sym::floor_div(room(size, window), window.stride) + 1;
  }
  in.set(0, dtype, std::move(shape));
}

Expr spread(const Expr& size, const Window& window) {
  return (size - 1) * window.stride + window.extent - window.pad_begin - window.pad_end;
}

void infer_conv_transpose(Inference& in) {
  auto operands = conv_operands(in, 1);
  if (!operands) return in.set_shape(std::nullopt);
  auto& [shape, w] = *operands;
  shape[1] = w[1] * in.attributes.integer("group", 1);
  const size_t count = shape.size() - 2;
  const Ints given = in.attributes.integers("output_shape");
  const Ints extra = per_axis(in, "output_padding", count, 0);
  const std::vector<Window> all = windows(in, std::span(w).subspan(2));
  for (size_t i = 0; i < count; ++i) {
    Expr& size = shape[i + 2];
    if (given.size() >= count) {
      size = given[given.size() - count + i];
    } else if (!pads_to_same(in)) {
      size = spread(size, all[i]) + extra[i];
    } else {
      // Runtimes disagree where the padding would have to be negative.
      const bool covers = sym::known_at_most(all[i].stride, all[i].extent + extra[i]);
      size = covers ? size * all[i].stride : Expr::unknown();
    }
  }
  in.set_shape(std::move(shape));
}

Expr pooled(const Inference& in, const Expr& length, const Window& window) {
  // A pool takes no empty spatial axis.
  const Expr size = sym::narrowed(length, {.min = 1});
  const Expr space = room(size, window);
  const bool ceil_mode = in.attributes.integer("ceil_mode", 0) != 0 && window.stride > 1;
  if (pads_to_same(in)) {
    // ONNX Runtime pads as if there were no dilation.
    return window.dilation == 1 ? sym::ceil_div(size, window.stride) : Expr::unknown();
  }
  if (ceil_mode) {
    // No window starts in the padding at the end.
    Expr count = sym::min(sym::ceil_div(space, window.stride) + 1,
                          sym::ceil_div(size + window.pad_begin, window.stride));
    const bool valid = in.attributes.text("auto_pad", "") == "VALID";
    return valid && count != sym::floor_div(space, window.stride) + 1 ? Expr::unknown() : count;
  }
  if (window.stride == 1) return space + 1;
  // Where the window does not fit, ONNX Runtime rounds towards 0.
  return sym::floor_div(sym::max(space, 0), window.stride) + 1 -
         sym::floor_div(sym::max(-space, 0), window.stride);
}

void infer_pool(Inference& in) {
  const Shape kernel = ir::to_shape(in.attributes.integers("kernel_shape"));
  Shape shape = in.shape_of_rank(0, kernel.size() + 2);
  size_t axis = 2;
  for (const Window& window : windows(in, kernel)) {
    shape[axis] = pooled(in, shape[axis], window);
    ++axis;
  }
  in.set(1, DType::Int64, shape);
  in.set_shape(std::move(shape));
}

void infer_global_pool(Inference& in) {
  std::optional<Shape> shape = in.input(0).type.shape;
  if (in.shape(0, 2) != nullptr) std::fill(shape->begin() + 2, shape->end(), 1);
  in.set_shape(std::move(shape));
}

void infer_unpool(Inference& in) {
  if (in.has(2)) return in.set_shape(in.list(2));
  const Shape kernel = ir::to_shape(in.attributes.integers("kernel_shape"));
  Shape shape = in.shape_of_rank(0, kernel.size() + 2);
  size_t axis = 2;
  for (const Window& window : windows(in, kernel)) {
    shape[axis] = spread(shape[axis], window);
    ++axis;
  }
  in.set_shape(std::move(shape));
}

void infer_roi_pool(Inference& in) {
  const Shape pooled = in.node.is(Op::MaxRoiPool) ? ir::to_shape(per_axis(in, "pooled_shape", 2, 1))
                                                  : Shape{in.attributes.integer("output_height", 1),
                                                          in.attributes.integer("output_width", 1)};
  in.set_shape(Shape{in.shape_of_rank(1, 2)[0], in.shape_of_rank(0, 4)[1], pooled[0], pooled[1]});
}

Expr scaled(const Expr& size, double scale) {
  if (!(scale > 0)) fail("its scales must be positive");
  if (const auto length = size.constant()) {
    const float product = static_cast<float>(*length) * static_cast<float>(scale);
    // ONNX Runtime multiplies in float32 and ONNX exactly, so 10 * 0.7 is 7 or 6.
    const bool agreed = std::floor(product) == std::floor(static_cast<double>(*length) * scale);
    return agreed && product < 1e18F ? Expr(static_cast<int64_t>(product)) : Expr::unknown();
  }
  const auto ratio = to_ratio(scale);
  if (!ratio) return Expr::unknown();
  const Expr product = size * ratio->numerator;
  const bool exact =
      ratio->denominator == 1 || ratio->numerator == 1 || fits(product, DType::Float32);
  return exact ? sym::floor_div(product, ratio->denominator) : Expr::unknown();
}

std::optional<std::vector<double>> resize_scales(const Inference& in, size_t input) {
  if (const auto* scales = in.attributes.get<std::vector<float>>("scales")) {
    return std::vector<double>(scales->begin(), scales->end());
  }
  const auto tensor = constant_tensor(in.node.input(input));
  if (tensor && is_arithmetic(tensor->dtype()) && tensor->size() <= kMaxRank) {
    return tensor->to_doubles();
  }
  const auto ratios = in.has(input) ? exact_floats(in.input(input)) : std::nullopt;
  if (!ratios) return std::nullopt;
  std::vector<double> scales;
  for (const auto& [numerator, denominator] : *ratios) {
    if (!numerator.is_constant()) return std::nullopt;
    scales.push_back(static_cast<double>(*numerator.constant()) /
                     static_cast<double>(*denominator.constant()));
  }
  return scales;
}

/// The sizes after one scale has been chosen for all axes.
Shape keep_aspect_ratio(const Shape& input, const Shape& wanted, bool not_larger) {
  const auto from = sym::constants(input);
  const auto to = sym::constants(wanted);
  if (!from || !to || std::ranges::count(*from, 0) > 0) return unknown_shape(input.size());
  float scale = not_larger ? INFINITY : 0;
  for (size_t i = 0; i < input.size(); ++i) {
    const float own = static_cast<float>((*to)[i]) / static_cast<float>((*from)[i]);
    scale = not_larger ? std::min(scale, own) : std::max(scale, own);
  }
  Shape sizes;
  for (const int64_t size : *from)
    sizes.emplace_back(std::llround(scale * static_cast<float>(size)));
  return sizes;
}

Shape resized(const Inference& in, const Shape& sizes) {
  if (in.has(3) && static_size(&in.input(3)) != 0) {
    const auto wanted = in.list(3);
    if (!wanted) return unknown_shape(sizes.size());
    if (wanted->size() != sizes.size()) fail("it needs one size for each axis");
    const std::string policy = in.attributes.text("keep_aspect_ratio_policy", "stretch");
    return policy == "stretch" ? *wanted
                               : keep_aspect_ratio(sizes, *wanted, policy == "not_larger");
  }
  const auto scales = resize_scales(in, in.node.is(Op::Resize) && in.node.opset() >= 11 ? 2 : 1);
  // Runtimes disagree on whether the region of interest counts.
  const bool crops =
      in.attributes.text("coordinate_transformation_mode", "") == "tf_crop_and_resize";
  if (!scales || crops) return unknown_shape(sizes.size());
  if (scales->size() != sizes.size()) fail("it needs one scale for each axis");
  Shape result;
  for (size_t i = 0; i < sizes.size(); ++i) result.push_back(scaled(sizes[i], (*scales)[i]));
  return result;
}

void infer_resize(Inference& in) {
  if (in.shape() == nullptr) return in.set_shape(std::nullopt);
  Shape shape = *in.shape();
  const int64_t rank = std::ssize(shape);
  Ints axes = normalize_axes(in.attributes.integers("axes"), rank);
  if (axes.empty()) axes = all_axes(rank);
  Shape sizes;
  for (const int64_t axis : axes) sizes.push_back(shape[axis]);
  sizes = resized(in, sizes);
  for (size_t i = 0; i < axes.size(); ++i) shape[axes[i]] = sizes[i];
  in.set_shape(std::move(shape));
}

void infer_composite_resize(Inference& in) {
  const auto sizes = in.list(1);
  if (!sizes) return in.set_shape(unknown_like(in.shape()));
  Shape shape = in.shape_of_rank(0, sizes->size() + 2);
  std::ranges::copy(*sizes, shape.begin() + 2);
  in.set_shape(std::move(shape));
}

void infer_grid_sample(Inference& in) {
  const Shape* either = in.shape(0, 3) != nullptr ? in.shape() : in.shape(1, 3);
  if (either == nullptr) return in.set_shape(std::nullopt);
  Shape shape = in.shape_of_rank(0, either->size());
  const Shape grid = in.shape_of_rank(1, either->size());
  shape[0] = same_size(shape[0], grid[0]);
  std::copy(grid.begin() + 1, grid.end() - 1, shape.begin() + 2);
  in.set_shape(std::move(shape));
}

void infer_affine_grid(Inference& in) {
  auto shape = in.list(1);
  if (shape) {
    if (shape->size() < 3) fail("its size needs more entries");
    shape->erase(shape->begin() + 1);
    shape->emplace_back(std::ssize(*shape) - 1);
  }
  in.set_shape(std::move(shape));
}

void infer_col2im(Inference& in) {
  const auto image = in.list(1);
  const auto block = in.list(2);
  if (!image || !block) return in.set_shape(std::nullopt);
  const Shape columns = in.shape_of_rank(0, 3);
  const Shape leading = {columns[0], sym::floor_div(columns[1], sym::product(*block))};
  in.set_shape(concatenated({leading, *image}));
}

}  // namespace

void add_spatial_rules(Rules& rules) {
  rules.add({Op::AffineGrid}, infer_affine_grid);
  rules.add({Op::AveragePool, Op::LpPool, Op::MaxPool}, infer_pool);
  rules.add({Op::Col2Im}, infer_col2im);
  rules.add({Op::CompositeResize}, infer_composite_resize);
  rules.add({Op::Conv, Op::ConvInteger, Op::DeformConv, Op::QLinearConv}, infer_conv);
  rules.add({Op::ConvTranspose}, infer_conv_transpose);
  rules.add({Op::GlobalAveragePool, Op::GlobalLpPool, Op::GlobalMaxPool}, infer_global_pool);
  rules.add({Op::GridSample}, infer_grid_sample);
  rules.add({Op::MaxRoiPool, Op::RoiAlign}, infer_roi_pool);
  rules.add({Op::MaxUnpool}, infer_unpool);
  rules.add({Op::Resize, Op::Upsample}, infer_resize);
}

}  // namespace onnxsmith::ops
