#include "verify/quantizers.h"

#include <algorithm>
#include <array>

#include "ops/arguments.h"
#include "ops/quantization.h"

namespace onnxsmith::verify {
namespace {

using ir::Node;
using ir::Op;
using ir::Value;

constexpr int kLongestWalk = 8;
/// In steps: what float32 rounding may add to a value of up to 255.
constexpr double kNearTie = 1e-3;

bool keeps_grid(const Node& node) {
  using enum Op;
  constexpr std::array kKeeping = {Cast, Clip, DequantizeLinear, Identity, Max, Min, Relu};
  return std::ranges::count(kKeeping, node.op()) > 0;
}

bool only_moves(const Node& node) {
  using enum Op;
  constexpr std::array kMoving = {Flatten, Identity, Reshape, Slice, Squeeze, Transpose, Unsqueeze};
  return std::ranges::count(kMoving, node.op()) > 0;
}

double bias_error(const Value& input) {
  const Node* layer = input.producer();
  if (layer != nullptr && (layer->is(Op::Relu) || layer->is(Op::Clip))) {
    layer = layer->input(0)->producer();
  }
  if (layer == nullptr) return 0;
  for (const Value* operand : layer->inputs()) {
    const Node* bias = operand != nullptr ? operand->producer(Op::DequantizeLinear) : nullptr;
    if (bias == nullptr || bias->input(0)->dtype() != DType::Int32) continue;
    const auto scales = ops::constant_tensor(bias->input(1));
    if (scales && scales->size() > 0) return std::ranges::max(scales->to_doubles()) / 2;
  }
  return 0;
}

}  // namespace

std::optional<Quantizer> quantizer_behind(const Value& value) {
  const Node* found = nullptr;
  const Value* next = &value;
  for (int step = 0; step < kLongestWalk && next->producer() != nullptr; ++step) {
    const Node& node = *next->producer();
    if (node.is(Op::DynamicQuantizeLinear) && next->index() == 0 && found == nullptr &&
        node.output(1) != nullptr && node.output(2) != nullptr) {
      return Quantizer{node.input(0), node.output(1), node.output(2)};
    }
    if (node.is(Op::QuantizeLinear) && (found == nullptr || ops::share_grid(*found, node))) {
      found = &node;
    } else if (!keeps_grid(node)) {
      break;
    }
    next = node.input(0);
  }
  if (found == nullptr || found->attributes.integer("block_size", 0) != 0 ||
      !is_integer(found->output()->dtype()) || !is_arithmetic(found->output()->dtype())) {
    return std::nullopt;
  }
  return Quantizer{found->input(0), found->input(1), found->input(2),
                   found->attributes.integer("axis", 1), bias_error(*found->input(0))};
}

bool gives_codes(const Node& node) {
  const bool rounds = node.is(Op::QuantizeLinear) || node.is(Op::DynamicQuantizeLinear) ||
                      node.is(Op::QLinearConv) || node.is(Op::QLinearMatMul);
  return rounds && node.output() != nullptr && is_arithmetic(node.output()->dtype()) &&
         node.input(0)->constant() == nullptr && node.input(0)->producer(Op::Constant) == nullptr;
}

std::optional<double> step_of(const Value& value) {
  const Node* node = value.producer();
  for (int step = 0; step < kLongestWalk && node != nullptr && only_moves(*node); ++step) {
    node = node->input(0)->producer();
  }
  if (node != nullptr && gives_codes(*node)) return 1;
  if (node == nullptr || !node->is(Op::DequantizeLinear)) return std::nullopt;
  const auto scale = ops::constant_tensor(node->input(1));
  if (!scale || scale->size() != 1 || !is_arithmetic(scale->dtype())) return std::nullopt;
  return scale->to_doubles()[0];
}

void tip_ties(ir::Model& model, bool upwards) {
  for (Node* node : ir::all_nodes(model.graph())) {
    if (!node->is(Op::QuantizeLinear) || !gives_codes(*node)) continue;
    Value* x = node->input(0);
    Value* scale = node->input(1);
    if (x->dtype() != DType::Float32 || scale->dtype() != DType::Float32) continue;
    const auto write = [&](Op op, Value* left, Value* right) {
      Value* result = node->graph().insert(*node, op, {left, right}, {}, 1)->output();
      result->type = ir::Type::tensor(DType::Float32);
      return result;
    };
    const auto scalar = [&](double number) {
      return model.shared_constant(Tensor::from_doubles(DType::Float32, {}, {&number, 1}));
    };
    const double shift = upwards ? kNearTie : -kNearTie;
    // Scales along an axis do not broadcast. A factor moves a typical code of 32 as far.
    const bool broadcasts = scale->has_shape() && scale->rank() == 0;
    node->set_input(0, broadcasts ? write(Op::Add, x, write(Op::Mul, scale, scalar(shift)))
                                  : write(Op::Mul, x, scalar(1 + shift / 32)));
  }
}

}  // namespace onnxsmith::verify
