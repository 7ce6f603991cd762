// Operators that move pixels between channels, windows and planes.
#include "aten/lowerings/nn/common.h"
#include "aten/lowerings/nn/families.h"
#include "base/error.h"
#include "emit/array.h"
#include "emit/indexing.h"
#include "emit/layout.h"
#include "emit/windows.h"

namespace onnxsmith::aten {
namespace {

using emit::Array;

Datum lower_pixel_shuffle(Builder& b, const Call& call) {
  Value* x = call.tensor("self");
  require_rank(x, 3, INT64_MAX);
  return pixel_shuffle(b, x, per_axis(call, "upscale_factor", {0}, 1)[0]);
}

// ONNX's SpaceToDepth has the other order of channels.
Datum lower_pixel_unshuffle(Builder& b, const Call& call) {
  const Array x(b, call.tensor("self"));
  require_rank(x.value(), 3, INT64_MAX);
  const int64_t block = per_axis(call, "downscale_factor", {0}, 1)[0];
  const Expr height = floor_div(x.dim(-2), block);
  const Expr width = floor_div(x.dim(-1), block);
  Shape result(x.shape().begin(), x.shape().end() - 2);
  const Array blocks = x.reshape({sym::product(result), height, block, width, block});
  result.back() = result.back() * (block * block);
  result.insert(result.end(), {height, width});
  return blocks.transpose({0, 2, 4, 1, 3}).reshape(result);
}

Datum lower_channel_shuffle(Builder& b, const Call& call) {
  const Array x(b, call.tensor("self"));
  require_rank(x.value(), 3, INT64_MAX);
  const Expr groups = call.size("groups");
  Shape grouped = x.shape();
  grouped[1] = floor_div(grouped[1], groups);
  grouped.insert(grouped.begin() + 1, groups);
  return x.reshape(grouped).swap_axes(1, 2).reshape(x.shape());
}

emit::Window window_of(const Call& call) {
  const Ints padding = per_axis(call, "padding", {0, 0}, 0);
  return {.kernel = per_axis(call, "kernel_size", {0, 0}, 1),
          .strides = per_axis(call, "stride", {1, 1}, 1),
          .dilations = per_axis(call, "dilation", {1, 1}, 1),
          .begin = padding,
          .end = padding};
}

Datum lower_im2col(Builder& b, const Call& call) {
  const Batch batch(b, call.tensor("self"), 2);
  Value* windows = unfold(b, batch.input(), window_of(call));
  const Shape& sizes = windows->shape();
  const Shape result = {sizes[0], sizes[1] * sizes[2] * sizes[3], sizes[4] * sizes[5]};
  return batch.restore(reshape(b, windows, result));
}

Datum lower_col2im(Builder& b, const Call& call) {
  const Batch batch(b, call.tensor("self"), 1);
  const Shape sizes = sizes_per_axis(call, "output_size", 2);
  if (sizes.empty()) fail("output_size is empty");
  return batch.restore(fold(b, batch.input(), sizes, window_of(call)));
}

// Writes `x` at the call's indices into planes of `sizes` that are otherwise zero. ONNX's MaxUnpool
// counts its indices through batch and channels, in a shape of its own.
Array unpool(const Call& call, const Array& x, const Shape& sizes, emit::Combine combine) {
  const int64_t spatial = std::ssize(sizes);
  require_rank(x.value(), spatial + 1, spatial + 2);
  Shape result(x.shape().begin(), x.shape().end() - spatial);
  const Expr planes = sym::product(result);
  result.insert(result.end(), sizes.begin(), sizes.end());
  const Shape flat = {planes, sym::product(std::span(x.shape()).last(spatial))};
  const Array zeros = full(x.builder(), {planes, sym::product(sizes)}, 0, x.dtype());
  const Array indices = x.with(call.tensor("indices")).reshape(flat);
  return scatter_elements(zeros, 1, indices, x.reshape(flat), combine).reshape(result);
}

Datum lower_max_unpool(Builder& b, const Call& call) {
  const Shape sizes = sizes_per_axis(call, "output_size", spatial_rank(call));
  return unpool(call, {b, call.tensor("self")}, sizes, emit::Combine::Replace);
}

Datum lower_max_pool_backward(Builder& b, const Call& call) {
  const Value* x = call.tensor("self");
  const int64_t spatial = spatial_rank(call);
  require_rank(x, spatial + 1, spatial + 2);
  const Shape sizes(x->shape().end() - spatial, x->shape().end());
  return unpool(call, {b, call.tensor("grad_output")}, sizes, emit::Combine::Add);
}

}  // namespace

void register_rearrangements(Registry& registry) {
  registry.add("aten.pixel_shuffle", lower_pixel_shuffle);
  registry.add("aten.pixel_unshuffle", lower_pixel_unshuffle);
  registry.add({"aten.channel_shuffle", "aten.native_channel_shuffle"}, lower_channel_shuffle);
  registry.add("aten.im2col", lower_im2col);
  registry.add("aten.col2im", lower_col2im);
  registry.add({"aten.max_unpool2d", "aten.max_unpool3d"}, lower_max_unpool);
  registry.add({"aten.max_pool2d_with_indices_backward", "aten.max_pool3d_with_indices_backward"},
               lower_max_pool_backward);
}

}  // namespace onnxsmith::aten
