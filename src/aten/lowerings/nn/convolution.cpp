#include <string>

#include "aten/lowerings/nn/common.h"
#include "aten/lowerings/nn/families.h"
#include "base/error.h"
#include "emit/layout.h"
#include "emit/windows.h"

namespace onnxsmith::aten {
namespace {

// The padding of each spatial axis, at its beginning and at its end.
std::pair<Shape, Shape> padding_of(const Call& call, const Value* weight, const Ints& dilations) {
  const size_t spatial = dilations.size();
  const auto* text = call["padding"].get<std::string>();
  Shape begin = text != nullptr ? Shape{} : sizes_per_axis(call, "padding", spatial);
  begin.resize(spatial, 0);
  if (text == nullptr || *text == "valid") return {begin, begin};
  if (*text != "same") fail("there is no padding {}", quote(*text));
  Shape end(spatial);
  for (size_t axis = 0; axis < spatial; ++axis) {
    const Expr total = (weight->shape()[2 + axis] - 1) * dilations[axis];
    begin[axis] = floor_div(total, 2);
    end[axis] = total - begin[axis];
  }
  return {begin, end};
}

Datum lower_convolution(Builder& b, const Call& call) {
  Value* weight = call.tensor("weight");
  Value* bias = call.optional_tensor("bias");
  require_rank(weight, 3, 5);
  const int64_t spatial = weight->rank() - 2;
  const Batch batch(b, input_of(call), spatial);
  const int64_t groups = per_axis(call, "groups", {1}, 1)[0];
  const Ints zeros(spatial, 0);
  emit::Window window = {.kernel = {},
                         .strides = per_axis(call, "stride", Ints(spatial, 1), 1),
                         .dilations = per_axis(call, "dilation", Ints(spatial, 1), 1),
                         .begin = zeros,
                         .end = zeros};
  Value* x = batch.input();

  if (call.flag("transposed", is_named(call, "transpose"))) {
    window.begin = window.end = per_axis(call, "padding", zeros, 0);
    const Ints extra = per_axis(call, "output_padding", zeros, 0);
    return batch.restore(conv_transpose(b, x, weight, bias, window, extra, groups));
  }
  auto [begin, end] = padding_of(call, weight, window.dilations);
  if (sym::constants(begin) && sym::constants(end)) {
    window.begin = *sym::constants(begin);
    window.end = *sym::constants(end);
  } else {
    begin.insert(begin.begin(), 2, 0);
    end.insert(end.begin(), 2, 0);
    x = pad(b, x, begin, end);
  }
  return batch.restore(conv(b, x, weight, bias, window, groups));
}

// Time, batch and channel, with a weight of [kernel, in, out].
Datum lower_conv_tbc(Builder& b, const Call& call) {
  const Ints padding = per_axis(call, "pad", {0}, 0);
  Value* x = transpose(b, call.tensor("self"), {1, 2, 0});
  Value* weight = transpose(b, call.tensor("weight"), {2, 1, 0});
  Value* result = conv(b, x, weight, call.tensor("bias"), {{}, {1}, {1}, padding, padding}, 1);
  return transpose(b, result, {2, 0, 1});
}

}  // namespace

void register_convolutions(Registry& registry) {
  registry.add({"aten.conv1d", "aten.conv2d", "aten.conv3d", "aten.convolution",
                "aten._convolution", "aten._convolution_mode", "aten.conv_transpose1d",
                "aten.conv_transpose2d", "aten.conv_transpose3d"},
               lower_convolution);
  registry.add("aten.conv_tbc", lower_conv_tbc);
}

}  // namespace onnxsmith::aten
