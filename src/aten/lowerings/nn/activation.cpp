#include "emit/activation.h"

#include <cmath>

#include "aten/lowerings/nn/common.h"
#include "aten/lowerings/nn/families.h"
#include "aten/promotion.h"
#include "base/error.h"
#include "emit/floats.h"
#include "emit/layout.h"
#include "emit/normalization.h"

namespace onnxsmith::aten {
namespace {

template <Value* (*Function)(Builder&, Value*)>
Datum lower_plain(Builder& b, const Call& call) {
  return Function(b, call.tensor("self"));
}

// A number among the arguments, in the type of the input.
Value* number(Builder& b, const Call& call, std::string_view name, double otherwise) {
  const DType dtype = call.tensor("self")->dtype();
  return call.has(name) ? to_tensor(b, call[name], dtype) : b.scalar(otherwise, dtype);
}

Value* relu6(Builder& b, Value* x) { return clip(b, x, b.scalar_like(x, 0), b.scalar_like(x, 6)); }

Value* silu(Builder& b, Value* x) { return mul(b, x, b.op(Op::Sigmoid, {x})); }

Value* selu(Builder& b, Value* x) { return elu(b, x, 1.6732632423543772, 1.0507009873554805); }

Value* log_sigmoid(Builder& b, Value* x) {
  return b.op(Op::Neg, {softplus(b, b.op(Op::Neg, {x}))});
}

// The second result is scratch space for the backward pass.
Datum lower_log_sigmoid_forward(Builder& b, const Call& call) {
  Value* x = call.tensor("self");
  return Values{log_sigmoid(b, x), b.op(Op::Exp, {b.op(Op::Neg, {b.op(Op::Abs, {x})})})};
}

Datum lower_hardtanh(Builder& b, const Call& call) {
  return clip(b, call.tensor("self"), number(b, call, "min_val", -1),
              number(b, call, "max_val", 1));
}

Datum lower_leaky_relu(Builder& b, const Call& call) {
  return leaky_relu(b, call.tensor("self"), call.real("negative_slope", 0.01));
}

Datum lower_rrelu(Builder& b, const Call& call) {
  if (call.flag("training", false)) {
    unsupported("its slopes are random in training. Export the model in eval mode");
  }
  const double slope = (call.real("lower", 1.0 / 8) + call.real("upper", 1.0 / 3)) / 2;
  Value* result = leaky_relu(b, call.tensor("self"), slope);
  if (is_named(call, "functional")) return Values{result, call.tensor("noise")};
  return result;
}

Datum lower_prelu(Builder& b, const Call& call) {
  Value* x = call.tensor("self");
  Value* slope = call.tensor("weight");
  if (is_named(call, "kernel") || slope->rank() == 0) return prelu(b, x, slope);
  return prelu(b, x, x->rank() == 0 ? reshape(b, slope, {}) : along_channels(b, slope, x->rank()));
}

Datum lower_elu(Builder& b, const Call& call) {
  Value* x = call.tensor("self");
  const double alpha = call.real("alpha", 1);
  const double scale = call.real("scale", 1);
  const double input_scale = call.real("input_scale", 1);
  if (input_scale == 1) return elu(b, x, alpha, scale);
  return scaled(b, exponential_tail(b, x, alpha, input_scale), scale);
}

Datum lower_celu(Builder& b, const Call& call) {
  return celu(b, call.tensor("self"), call.real("alpha", 1));
}

Datum lower_gelu(Builder& b, const Call& call) {
  const std::string approximate = call.text("approximate", "none");
  if (approximate != "none" && approximate != "tanh") {
    fail("there is no approximation {}", quote(approximate));
  }
  return gelu(b, call.tensor("self"), approximate);
}

Datum lower_softplus(Builder& b, const Call& call) {
  Value* x = call.tensor("self");
  const double beta = call.real("beta", 1);
  const double threshold = call.real("threshold", 20);
  Value* steep = scaled(b, x, beta);
  Value* smooth = divided(b, softplus(b, steep), beta);
  // Above a high threshold, the two branches round to the same number.
  if (threshold > -std::log(epsilon(x->dtype()))) return smooth;
  return where(b, greater(b, steep, b.scalar_like(x, threshold)), x, smooth);
}

Datum lower_threshold(Builder& b, const Call& call) {
  Value* x = call.tensor("self");
  Value* replaced = less_equal(b, x, number(b, call, "threshold", 0));
  return where(b, replaced, number(b, call, "value", 0), x);
}

// ONNX's Shrink would turn NaN into 0.
Datum lower_hardshrink(Builder& b, const Call& call) {
  Value* x = call.tensor("self");
  Value* small = less_equal(b, b.op(Op::Abs, {x}), number(b, call, "lambd", 0.5));
  return where(b, small, b.scalar_like(x, 0), x);
}

Datum lower_softshrink(Builder& b, const Call& call) {
  Value* x = call.tensor("self");
  const double lambda = call.real("lambd", 0.5);
  return sub(b, x, clip(b, x, b.scalar_like(x, -lambda), b.scalar_like(x, lambda)));
}

Datum lower_glu(Builder& b, const Call& call) {
  Value* x = call.tensor("self");
  const int64_t axis = wrap_axis(call.integer("dim", -1), x->rank());
  const Expr half = floor_div(x->dim(axis), 2);
  const Values halves = split(b, x, axis, {half, half});
  return mul(b, halves[0], b.op(Op::Sigmoid, {halves[1]}));
}

Datum lower_softmax(Builder& b, const Call& call) {
  Value* given = call.tensor("self");
  const DType dtype = call.flag("half_to_float", false) ? DType::Float32 : given->dtype();
  Value* x = cast(b, given, call.dtype("dtype", dtype));
  const int64_t axis = wrap_axis(call.integer("dim"), x->rank());
  if (given->rank() == 0) x = unsqueeze(b, x, {0});
  Value* result = softmax(b, is_named(call, "log") ? Op::LogSoftmax : Op::Softmax, x, axis);
  if (is_named(call, "safe")) {
    Value* top = reduce(b, Op::ReduceMax, x, {axis}, true);
    result =
        where(b, less(b, top, b.scalar_like(x, lowest(x->dtype()))), b.scalar_like(x, 0), result);
  }
  return given->rank() == 0 ? squeeze(b, result, {0}) : result;
}

}  // namespace

void register_activations(Registry& registry) {
  registry.add("aten.relu", lower_plain<emit::relu>);
  registry.add("aten.relu6", lower_plain<relu6>);
  registry.add("aten.silu", lower_plain<silu>);
  registry.add("aten.selu", lower_plain<selu>);
  registry.add("aten.mish", lower_plain<emit::mish>);
  registry.add("aten.hardsigmoid", lower_plain<emit::hard_sigmoid>);
  registry.add("aten.hardswish", lower_plain<emit::hard_swish>);
  registry.add("aten.log_sigmoid", lower_plain<log_sigmoid>);
  registry.add("aten.log_sigmoid_forward", lower_log_sigmoid_forward);
  registry.add("aten.hardtanh", lower_hardtanh);
  registry.add("aten.leaky_relu", lower_leaky_relu);
  registry.add({"aten.rrelu", "aten.rrelu_with_noise", "aten.rrelu_with_noise_functional"},
               lower_rrelu);
  registry.add({"aten.prelu", "aten._prelu_kernel"}, lower_prelu);
  registry.add("aten.elu", lower_elu);
  registry.add("aten.celu", lower_celu);
  registry.add("aten.gelu", lower_gelu);
  registry.add("aten.softplus", lower_softplus);
  registry.add("aten.threshold", lower_threshold);
  registry.add("aten.hardshrink", lower_hardshrink);
  registry.add("aten.softshrink", lower_softshrink);
  registry.add("aten.glu", lower_glu);
  registry.add({"aten.softmax", "aten._softmax", "aten._safe_softmax", "aten.special_softmax",
                "aten.log_softmax", "aten._log_softmax", "aten.special_log_softmax"},
               lower_softmax);
}

}  // namespace onnxsmith::aten
