// Sampling grids, and torchvision's operators.
#include <algorithm>

#include "aten/lowerings/nn/common.h"
#include "aten/lowerings/nn/families.h"
#include "base/error.h"
#include "emit/arithmetic.h"
#include "emit/layout.h"
#include "emit/sampling.h"

namespace onnxsmith::aten {
namespace {

using emit::Array;

template <typename Enum>
Enum one_of_three(const Call& call, std::string_view name) {
  const int64_t code = call.integer(name);
  if (code < 0 || code > 2) fail("there is no {} {}", name, code);
  return static_cast<Enum>(code);
}

Array tensor_of_rank(Builder& b, const Call& call, std::string_view name, int64_t rank) {
  require_rank(call.tensor(name), rank, rank);
  return {b, call.tensor(name)};
}

int64_t positive(const Call& call, std::string_view name) {
  return per_axis(call, name, {0}, 1)[0];
}

Datum lower_grid_sampler(Builder& b, const Call& call) {
  const Array x(b, call.tensor("input"));
  require_rank(x.value(), 4, 5);
  return grid_sample(
      x, tensor_of_rank(b, call, "grid", x.rank()),
      {one_of_three<emit::Interpolation>(call, "interpolation_mode"),
       one_of_three<emit::Border>(call, "padding_mode"), call.flag("align_corners", false)});
}

Datum lower_affine_grid(Builder& b, const Call& call) {
  const Array theta = tensor_of_rank(b, call, "theta", 3);
  Shape places = call.sizes("size");
  if (places.size() != 4 && places.size() != 5) fail("size has {} entries", places.size());
  places.erase(places.begin(), places.begin() + 2);
  const int64_t spatial = std::ssize(places);
  const Expr count = sym::product(places);

  // Each place's homogeneous coordinates, the last axis first.
  Values columns;
  for (int64_t axis = spatial - 1; axis >= 0; --axis) {
    const Expr& size = places[axis];
    const Array centred = (theta.with(iota(b, size)) * 2 - (size - 1)).to(theta.precise().dtype());
    const Array line = centred / (call.flag("align_corners", false) ? max(size - 1, 1) : size);
    columns.push_back(
        line.to(theta.dtype()).along(axis, spatial).expand(places).reshape({count, 1}).value());
  }
  columns.push_back(full(b, {count, 1}, 1, theta.dtype()).value());
  Shape result = places;
  result.insert(result.begin(), theta.dim(0));
  result.emplace_back(spatial);
  return matmul(theta.with(concat(b, columns, 1)), theta.swap_axes(1, 2)).reshape(result);
}

Datum lower_nms(Builder& b, const Call& call) {
  const Array given = tensor_of_rank(b, call, "dets", 2).precise();
  const Array scores = tensor_of_rank(b, call, "scores", 1).precise();
  if (given.dtype() != DType::Float32 || scores.dtype() != DType::Float32) {
    unsupported("ONNX suppresses boxes only in float32. Convert the boxes and scores to that");
  }
  const double threshold = call.real("iou_threshold");
  if (threshold < 0) unsupported("ONNX takes no negative iou_threshold");
  // A box whose corners are swapped overlaps nothing, where ONNX would swap them back.
  const Array corners = given.gather(1, given.with(b.ints({0, 1, 0, 1})));
  const Array boxes = maximum(given, corners).unsqueeze({0});
  Value* limit =
      b.constant(Tensor::from_doubles(DType::Float32, {1}, {{std::min(threshold, 1.0)}}));
  Value* kept = b.op(Op::NonMaxSuppression,
                     {boxes.value(), scores.unsqueeze({0, 1}).value(), b.ints({INT32_MAX}), limit});
  return select(b, kept, 1, 2);
}

Datum lower_roi_align(Builder& b, const Call& call) {
  return roi_align(tensor_of_rank(b, call, "input", 4), tensor_of_rank(b, call, "rois", 2),
                   {.scale = call.real("spatial_scale"),
                    .height = positive(call, "pooled_height"),
                    .width = positive(call, "pooled_width"),
                    .samples = std::max<int64_t>(call.integer("sampling_ratio"), 0),
                    .aligned = call.flag("aligned", false)});
}

// The second result is for the backward pass.
Datum lower_roi_pool(Builder& b, const Call& call) {
  const Ints shape = {positive(call, "pooled_height"), positive(call, "pooled_width")};
  Value* pooled = b.op(
      Op::MaxRoiPool, {call.tensor("input"), call.tensor("rois")},
      {{"pooled_shape", shape}, {"spatial_scale", static_cast<float>(call.real("spatial_scale"))}});
  return Values{pooled, nullptr};
}

Datum lower_deform_conv(Builder& b, const Call& call) {
  const Array weight = tensor_of_rank(b, call, "weight", 4);
  const auto kernel = sym::constants(std::span(weight.shape()).subspan(2));
  if (!kernel) unsupported("the kernel's size is only known at run time");
  const Ints padding = {call.integer("pad_h"), call.integer("pad_w")};
  const emit::Window window = {
      .kernel = *kernel,
      .strides = {positive(call, "stride_h"), positive(call, "stride_w")},
      .dilations = {positive(call, "dilation_h"), positive(call, "dilation_w")},
      .begin = padding,
      .end = padding};
  const emit::Deformation deformation = {
      .offsets = tensor_of_rank(b, call, "offset", 4),
      .mask = call.flag("use_mask", false) ? call.tensor("mask") : nullptr,
      .groups = positive(call, "offset_groups")};
  return deform_conv(tensor_of_rank(b, call, "input", 4), weight, call.tensor("bias"), deformation,
                     window, positive(call, "groups"));
}

}  // namespace

void register_vision(Registry& registry) {
  registry.add({"aten.grid_sampler", "aten.grid_sampler_2d", "aten.grid_sampler_3d"},
               lower_grid_sampler);
  registry.add("aten.affine_grid_generator", lower_affine_grid);
  registry.add("torchvision.nms", lower_nms);
  registry.add("torchvision.roi_align", lower_roi_align);
  registry.add("torchvision.roi_pool", lower_roi_pool);
  registry.add("torchvision.deform_conv2d", lower_deform_conv);
}

}  // namespace onnxsmith::aten
