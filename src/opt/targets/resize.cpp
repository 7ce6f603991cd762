// Resize, with other arguments or as other operators.
#include "emit/resize.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "emit/layout.h"
#include "ops/arguments.h"
#include "opt/targets/recipe.h"
#include "run/session.h"

namespace onnxsmith::opt::targets {
namespace {

constexpr std::string_view kMapping = "coordinate_transformation_mode";
using Scales = std::vector<double>;

/// A Resize, with an entry for every axis.
struct Resampling {
  Shape from, to;
  /// Empty if it has sizes.
  Scales scales;

  bool changes(int64_t axis) const {
    return scales.empty() ? from[axis] != to[axis] : scales[axis] != 1;
  }
};

std::string mode_of(const Draft& d) { return d.node.attributes.text("mode", "nearest"); }

Resampling read(const Draft& d) {
  const Node& node = d.node;
  if (d.b.opset() < 11 || node.attributes.text(kMapping, "") == "tf_crop_and_resize" ||
      node.attributes.text("keep_aspect_ratio_policy", "stretch") != "stretch")
    unsupported("it does more than stretch");
  Resampling resampling = {d.input().shape(), d.result_shape()};
  if (d.has(3) && ops::static_size(node.input(3)) != 0) return resampling;
  const int64_t rank = d.input().rank();
  const Ints axes =
      ops::normalize_axes(node.attributes.integers("axes", ops::all_axes(rank)), rank);
  const auto given = ops::constant_tensor(node.input(2));
  if (!given || given->size() != std::ssize(axes)) unsupported("its scales must be constant");
  resampling.scales.assign(rank, 1);
  for (size_t i = 0; i < axes.size(); ++i) resampling.scales[axes[i]] = given->to_doubles()[i];
  return resampling;
}

/// The node's Resize of `x`: by the scales if there are any, and else to the sizes.
Array write(const Draft& d, const Array& x, const Scales& scales, const Shape& sizes) {
  ir::Attributes attributes = d.node.attributes;
  attributes.erase("axes");
  Value* left_out = d.b.opset() < 13 ? d.b.constant(Tensor()) : nullptr;
  Values inputs = {x.value(), left_out, left_out};
  if (scales.empty()) {
    inputs.push_back(d.b.vector(sizes));
  } else {
    inputs[2] = d.b.constant(Tensor::from_doubles(DType::Float32, {std::ssize(scales)}, scales));
  }
  return x.with(d.b.op(Op::Resize, inputs, attributes));
}

/// What the node does to one axis, done to axis 2 of four.
Array resize_rows(const Draft& d, const Array& images, const Resampling& how, int64_t axis) {
  return write(d, images, how.scales.empty() ? Scales() : Scales{1, 1, how.scales[axis], 1},
               {images.dim(0), 1, how.to[axis], images.dim(3)});
}

/// The constant scale that turns one size into the other, and that the two sizes imply.
std::optional<double> exact_scale(const Expr& from, const Expr& to) {
  if (from == to) return 1;
  if (!from.is_constant() || !to.is_constant()) {
    const auto ratio = sym::exact_div(to, from);
    return ratio && ratio->is_constant() ? std::optional<double>(*ratio->constant()) : std::nullopt;
  }
  const auto size = static_cast<float>(*from.constant());
  const float scale = static_cast<float>(*to.constant()) / size;
  // Runtimes multiply in either precision.
  const bool fits = size > 0 && to == static_cast<int64_t>(scale * size) &&
                    to == static_cast<int64_t>(static_cast<double>(scale) * size);
  return fits ? std::optional<double>(scale) : std::nullopt;
}

Written list_all_axes(const Draft& d) {
  if (!d.node.attributes.has("axes")) return {};
  const Resampling how = read(d);
  return write(d, d.input(), how.scales, how.to);
}

/// Asks ONNX Runtime what the node makes of `probe`, which is [1, 1, size, columns].
Tensor response(const Draft& d, const Resampling& how, int64_t axis, const Tensor& probe) {
  const Array result = resize_rows(d, {d.b, d.b.constant(probe)}, how, axis);
  const auto tensors = run::evaluate(*result.value()->producer());
  if (!tensors) unsupported("ONNX Runtime cannot compute it");
  return tensors->at(0);
}

/// At static sizes, every mode is a choice of rows or a product with a matrix, axis by axis.
Written by_constant_taps(const Draft& d) {
  constexpr int64_t kLongestAxis = 2048;
  const Resampling how = read(d);
  Array x = d.input();
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (!how.changes(axis)) continue;
    const int64_t size = how.from[axis].constant().value_or(0);
    if (size < 1 || size > kLongestAxis || !how.to[axis].is_constant()) return {};
    if (mode_of(d) == "nearest") {
      const Tensor places = Tensor::from_ints(DType::Float32, {1, 1, size, 1}, ops::all_axes(size));
      x = x.gather(axis, x.with(d.b.ints(response(d, how, axis, places).to_ints())));
      continue;
    }
    if (!is_float(x.dtype())) return {};
    Ints unit(size * size, 0);
    for (int64_t i = 0; i < size; ++i) unit[i * size + i] = 1;
    const Tensor taps =
        response(d, how, axis, Tensor::from_ints(DType::Float32, {1, 1, size, size}, unit));
    const Array matrix = x.with(d.b.constant(taps)).reshape({how.to[axis], size}).to(x.dtype());
    const int64_t last = x.rank() - 1;
    x = matmul(x.swap_axes(axis, last), matrix.swap_axes(0, 1)).swap_axes(axis, last);
  }
  return x;
}

Written by_repeating(const Draft& d) {
  const Resampling how = read(d);
  const std::string mapping = d.node.attributes.text(kMapping, "half_pixel");
  const std::string rounding = d.node.attributes.text("nearest_mode", "round_prefer_floor");
  const bool repeats = mapping == "asymmetric"
                           ? rounding == "floor"
                           : mapping == "half_pixel" && rounding.starts_with("round");
  if (mode_of(d) != "nearest" || !repeats) return {};
  Array x = d.input();
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (!how.changes(axis)) continue;
    const auto scale =
        how.scales.empty() ? exact_scale(how.from[axis], how.to[axis]) : how.scales[axis];
    if (!scale || *scale != std::floor(*scale)) return {};
    Shape shape = x.shape();
    shape[axis] = how.to[axis];
    const Shape view = around(x.shape(), axis);
    const Array rows = x.reshape({view[0] * view[1], 1, view[2]});
    x = x.with(emit::tile(d.b, rows.value(), {1, static_cast<int64_t>(*scale), 1})).reshape(shape);
  }
  return x;
}

/// PyTorch's antialiased modes, by the composite in an opset that has no such Resize.
Written smooth_by_gathering(const Draft& outer) {
  constexpr int kLastOpsetWithout = 17;
  const ir::Attributes& attributes = outer.node.attributes;
  const Resampling how = read(outer);
  const bool is_like_pytorch =
      outer.integer("antialias", 0) != 0 && outer.integer("exclude_outside", 0) != 0 &&
      attributes.text(kMapping, "half_pixel") == "half_pixel" &&
      (mode_of(outer) == "linear" || attributes.real("cubic_coeff_a", 0) == -0.5F);
  if (!is_like_pytorch || how.from.size() != 4 || how.changes(0) || how.changes(1)) return {};
  return write_in_opset(outer, kLastOpsetWithout, [&](const Draft& d) -> Values {
    emit::Resampling smooth = {.mode = mode_of(d), .antialias = true};
    Shape sizes = {d.result_shape()[2], d.result_shape()[3]};
    for (size_t axis = 2; axis < how.scales.size(); ++axis) {
      smooth.scales.push_back(how.scales[axis]);
      const auto size = emit::scaled_size(d.input().shape()[axis], how.scales[axis]);
      if (size) sizes[axis - 2] = *size;
    }
    return {emit::resize(d.b, d.node.input(0), sizes, smooth)};
  });
}

}  // namespace

Written resize_by_sizes(const Draft& d) {
  const Resampling how = read(d);
  // Aligned corners follow the sizes alone.
  const bool needs_ratio = d.node.attributes.text(kMapping, "") != "align_corners";
  for (size_t axis = 0; needs_ratio && axis < how.scales.size(); ++axis) {
    if (exact_scale(how.from[axis], how.to[axis]) != how.scales[axis]) return {};
  }
  return write(d, d.input(), {}, how.to);
}

Written resize_by_scales(const Draft& d) {
  const Resampling how = read(d);
  Scales scales;
  for (size_t axis = 0; axis < how.from.size(); ++axis) {
    const auto scale = exact_scale(how.from[axis], how.to[axis]);
    if (!scale) return {};
    scales.push_back(*scale);
  }
  return write(d, d.input(), scales, {});
}

Written resize_each_axis(const Draft& d) {
  const Resampling how = read(d);
  Array x = d.input();
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    if (!how.changes(axis)) continue;
    Shape shape = x.shape();
    shape[axis] = how.to[axis];
    const Shape view = around(x.shape(), axis);
    x = resize_rows(d, x.reshape({view[0], 1, view[1], view[2]}), how, axis).reshape(shape);
  }
  return x;
}

void add_resize_recipes(Recipes& all) {
  all.add({Op::Resize},
          {list_all_axes, resize_each_axis, by_repeating, by_constant_taps, smooth_by_gathering});
}

}  // namespace onnxsmith::opt::targets
