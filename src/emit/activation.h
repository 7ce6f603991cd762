// Activations: the native operator where the opset has it for the type, and its formula elsewhere.
#pragma once

#include <string_view>

#include "emit/builder.h"

namespace onnxsmith::emit {

Value* relu(Builder& b, Value* x);
Value* leaky_relu(Builder& b, Value* x, double slope);
/// `slope` broadcasts to `x`.
Value* prelu(Builder& b, Value* x, Value* slope);
/// x > 0 ? x : alpha * (exp(rate * x) - 1)
Value* exponential_tail(Builder& b, Value* x, double alpha, double rate);
/// gamma * (x > 0 ? x : alpha * (exp(x) - 1))
Value* elu(Builder& b, Value* x, double alpha, double gamma = 1);
Value* celu(Builder& b, Value* x, double alpha);
/// clip(x / 6 + 1 / 2, 0, 1)
Value* hard_sigmoid(Builder& b, Value* x);
Value* hard_swish(Builder& b, Value* x);
Value* softplus(Builder& b, Value* x);
Value* mish(Builder& b, Value* x);

/// Writes the composite. `approximate` is "none" or "tanh".
Value* gelu(Builder& b, Value* x, std::string_view approximate);
Value* expand_gelu(Builder& b, const ir::Node& node);

}  // namespace onnxsmith::emit
