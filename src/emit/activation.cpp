#include "emit/activation.h"

#include <numbers>
#include <string>

#include "emit/floats.h"
#include "emit/transcendental.h"

namespace onnxsmith::emit {
namespace {

// Attributes are float32, which would round the parameters of a float64 model.
bool takes_attributes(const Builder& b, Op op, const Value* x) {
  return x->dtype() != DType::Float64 && b.supports(op, x->dtype());
}

Value* where_positive(Builder& b, Value* x, Value* otherwise) {
  return where(b, greater(b, x, b.scalar_like(x, 0)), x, otherwise);
}

}  // namespace

Value* relu(Builder& b, Value* x) {
  if (is_float(x->dtype()) || b.supports(Op::Relu, x->dtype())) return b.op(Op::Relu, {x});
  return maximum(b, x, b.scalar_like(x, 0));
}

Value* leaky_relu(Builder& b, Value* x, double slope) {
  if (x->dtype() == DType::Float64) return where_positive(b, x, scaled(b, x, slope));
  return b.op(Op::LeakyRelu, {x}, {{"alpha", static_cast<float>(slope)}});
}

Value* prelu(Builder& b, Value* x, Value* slope) {
  if (b.supports(Op::PRelu, x->dtype())) return b.op(Op::PRelu, {x, slope});
  return where_positive(b, x, mul(b, x, slope));
}

Value* exponential_tail(Builder& b, Value* x, double alpha, double rate) {
  return where_positive(b, x,
                        scaled(b, shifted(b, b.op(Op::Exp, {scaled(b, x, rate)}), -1), alpha));
}

Value* elu(Builder& b, Value* x, double alpha, double gamma) {
  if (x->dtype() == DType::Float64) return scaled(b, exponential_tail(b, x, alpha, 1), gamma);
  if (gamma == 1) return b.op(Op::Elu, {x}, {{"alpha", static_cast<float>(alpha)}});
  return b.op(Op::Selu, {x},
              {{"alpha", static_cast<float>(alpha)}, {"gamma", static_cast<float>(gamma)}});
}

Value* celu(Builder& b, Value* x, double alpha) {
  if (alpha < 0) return exponential_tail(b, x, alpha, 1 / alpha);
  if (alpha != 1 && takes_attributes(b, Op::Celu, x)) {
    return b.op(Op::Celu, {x}, {{"alpha", static_cast<float>(alpha)}});
  }
  return elu(b, divided(b, x, alpha), 1, alpha);
}

Value* hard_sigmoid(Builder& b, Value* x) {
  if (x->dtype() != DType::Float64) {
    return b.op(Op::HardSigmoid, {x}, {{"alpha", 1.0F / 6}, {"beta", 0.5F}});
  }
  return divided(b, clip(b, shifted(b, x, 3), b.scalar_like(x, 0), b.scalar_like(x, 6)), 6);
}

Value* hard_swish(Builder& b, Value* x) {
  if (takes_attributes(b, Op::HardSwish, x)) return b.op(Op::HardSwish, {x});
  return mul(b, x, hard_sigmoid(b, x));
}

Value* softplus(Builder& b, Value* x) {
  if (x->dtype() != DType::Float64) return b.op(Op::Softplus, {x});
  Value* decay = b.op(Op::Exp, {b.op(Op::Neg, {b.op(Op::Abs, {x})})});
  return add(b, relu(b, x), log1p(Array(b, decay)).value());
}

Value* mish(Builder& b, Value* x) {
  if (takes_attributes(b, Op::Mish, x)) return b.op(Op::Mish, {x});
  return mul(b, x, b.op(Op::Tanh, {softplus(b, x)}));
}

Value* gelu(Builder& b, Value* x, std::string_view approximate) {
  return b.op(Op::CompositeGelu, {x}, {{"approximate", std::string(approximate)}});
}

// Both formulas are in the order that ONNX Runtime fuses again when it loads the model.
Value* expand_gelu(Builder& b, const ir::Node& node) {
  Value* x = node.input(0);
  const bool by_tanh = node.attributes.text("approximate", "none") == "tanh";
  if (b.supports(Op::Gelu, x->dtype()) && x->dtype() != DType::Float64) {
    return by_tanh ? b.op(Op::Gelu, {x}, {{"approximate", "tanh"}}) : b.op(Op::Gelu, {x});
  }
  Value* step = nullptr;
  if (by_tanh) {
    Value* cubic = add(b, x, scaled(b, b.op(Op::Pow, {x, b.scalar_like(x, 3)}), 0.044715));
    step = b.op(Op::Tanh, {scaled(b, cubic, std::numbers::sqrt2 * std::numbers::inv_sqrtpi)});
  } else {
    step = real_function(Op::Erf, Array(b, x) / std::numbers::sqrt2).value();
  }
  Value* half = scaled(b, x, 0.5);
  return mul(b, half, shifted(b, step, 1));
}

}  // namespace onnxsmith::emit
