// Backward operators that are plain arithmetic. Graphs that take a gradient hold them.
#include "aten/lowerings/math/common.h"

namespace onnxsmith::aten::math {
namespace {

template <bool kLogarithmic>
Datum softmax_backward(Builder& b, const Call& call) {
  const Array given = input(b, call, "grad_output");
  const Array gradient = given.precise();
  const Array y = input(b, call, "output", gradient.dtype());
  const Ints axes = reduced_axes(y, call);
  const Array result = kLogarithmic ? gradient - y.apply(Op::Exp) * gradient.sum(axes, true)
                                    : y * (gradient - (gradient * y).sum(axes, true));
  return result.to(call.dtype("input_dtype", given.dtype()));
}

Datum dropout_backward(Builder& b, const Call& call) {
  const Array kept =
      input(b, call, "grad_output") * input(b, call, "mask", call.tensor("grad_output")->dtype());
  return scaled(kept.to(floating(kept.dtype())), call["scale"]);
}

Datum tanh_backward(Builder& b, const Call& call) {
  const Array y = input(b, call, "output");
  return input(b, call, "grad_output") * (1 - y * y);
}

Datum sigmoid_backward(Builder& b, const Call& call) {
  const Array y = input(b, call, "output");
  return input(b, call, "grad_output") * (1 - y) * y;
}

}  // namespace

void register_gradients(Registry& registry) {
  registry.add("aten._softmax_backward_data", softmax_backward<false>);
  registry.add("aten._log_softmax_backward_data", softmax_backward<true>);
  registry.add("aten.native_dropout_backward", dropout_backward);
  registry.add("aten.tanh_backward", tanh_backward);
  registry.add("aten.sigmoid_backward", sigmoid_backward);
}

}  // namespace onnxsmith::aten::math
