#include "ops/quantization.h"

#include <algorithm>

#include "ops/arguments.h"

namespace onnxsmith::ops {
namespace {

using ir::Node;
using ir::Op;
using ir::Value;

/// A bias and two activations.
constexpr int kLongestTail = 3;

using Test = bool (*)(const Node&);

bool comes_from(const Value* value, Test test) {
  return value != nullptr && value->producer() != nullptr && test(*value->producer());
}

bool reads(const Node& node, Test test) {
  return std::ranges::any_of(node.inputs(), [&](const Value* x) { return comes_from(x, test); });
}

bool is_activation(const Node& node) { return node.is(Op::Relu) || node.is(Op::Clip); }

bool gives_weight(const Node& node) {
  return dequantizes(node) || (node.is(Op::Transpose) && reads(node, dequantizes));
}

bool is_quantized_product(const Node& node) {
  using enum Op;
  return (node.is(Conv) || node.is(ConvTranspose) || node.is(Gemm) || node.is(MatMul)) &&
         comes_from(node.input(1), gives_weight);
}

bool is_fixed(const Value* value) {
  return value == nullptr || value->constant() != nullptr ||
         value->producer(Op::Constant) != nullptr;
}

bool is_bias(const Value* value) {
  return is_fixed(value) ||
         (comes_from(value, dequantizes) && is_fixed(value->producer()->input(0)));
}

bool adds_bias_to(const Node& node, Test test) {
  return node.is(Op::Add) && reads(node, test) && std::ranges::any_of(node.inputs(), is_bias);
}

bool reaches_quantizer(const Value* value, int steps = kLongestTail) {
  return value != nullptr && std::ranges::any_of(value->uses(), [&](const ir::Use& use) {
           if (use.index != 0) return false;
           if (quantizes(*use.node)) return true;
           return steps > 0 && is_activation(*use.node) &&
                  reaches_quantizer(use.node->output(), steps - 1);
         });
}

/// Whether all the floats that it computes on were integers before.
bool works_on_dequantized(const Node& node) {
  if (node.is(Op::Other) || !reads(node, dequantizes) || !node.subgraphs().empty()) return false;
  return std::ranges::all_of(node.inputs(), [](const Value* x) {
    return is_fixed(x) || !is_float(x->dtype()) || comes_from(x, dequantizes);
  });
}

bool is_fed_by_integers(const Node* node) {
  for (int step = 0; node != nullptr && step <= kLongestTail; ++step) {
    if (works_on_dequantized(*node) || is_quantized_product(*node) ||
        adds_bias_to(*node, is_quantized_product)) {
      return true;
    }
    if (!is_activation(*node)) break;
    node = node->input(0)->producer();
  }
  return false;
}

bool casts_integer_product(const Node& node) {
  return node.is(Op::Cast) && reads(node, multiplies_integers);
}

bool scales_integer_product(const Node& node) {
  return node.is(Op::Mul) && reads(node, casts_integer_product);
}

/// Either may be absent, as a zero point may.
bool hold_the_same(const Value* first, const Value* second) {
  if (first == second) return true;
  const auto a = constant_tensor(first);
  const auto b = constant_tensor(second);
  if (a && b && a->size() == 1 && b->size() == 1 && is_arithmetic(a->dtype())) {
    return a->dtype() == b->dtype() && a->to_doubles() == b->to_doubles();
  }
  if (a && b) return *a == *b;
  const auto& given = a ? a : b;
  return (first == nullptr || second == nullptr) && given && is_arithmetic(given->dtype()) &&
         given->uniform_value() == 0;
}

}  // namespace

bool quantizes(const Node& node) { return node.type_name().ends_with("QuantizeLinear"); }

bool dequantizes(const Node& node) {
  return node.type_name().find("Dequantize") != std::string_view::npos;
}

bool multiplies_integers(const Node& node) {
  using enum Op;
  return node.is(ConvInteger) || node.is(MatMulInteger) || node.is(QLinearConv) ||
         node.is(QLinearMatMul);
}

bool is_quantized(const ir::Graph& graph) {
  return std::ranges::any_of(ir::all_nodes(graph), [](const Node* node) {
    return quantizes(*node) || dequantizes(*node) || multiplies_integers(*node);
  });
}

bool share_grid(const Node& first, const Node& second) {
  if (!hold_the_same(first.input(1), second.input(1)) ||
      !hold_the_same(first.input(2), second.input(2))) {
    return false;
  }
  const auto axis = [](const Node& node) {
    const int64_t given = node.attributes.integer("axis", 1);
    return given < 0 && node.input(0)->has_shape() ? given + node.input(0)->rank() : given;
  };
  return first.attributes.integer("block_size", 0) == second.attributes.integer("block_size", 0) &&
         (static_size(first.input(1)) == 1 || axis(first) == axis(second));
}

bool is_in_quantized_unit(const Node& node) {
  if (quantizes(node) || dequantizes(node) || multiplies_integers(node) ||
      is_quantized_product(node) || casts_integer_product(node) || scales_integer_product(node) ||
      adds_bias_to(node, scales_integer_product)) {
    return true;
  }
  return std::ranges::any_of(node.outputs(), [](const Value* y) { return reaches_quantizer(y); }) &&
         is_fed_by_integers(&node);
}

bool finishes_integer_product(const Node& node) {
  if (adds_bias_to(node, scales_integer_product)) return true;
  if (!scales_integer_product(node)) return false;
  const Node* next = node.output()->only_reader();
  return next == nullptr || !adds_bias_to(*next, scales_integer_product);
}

}  // namespace onnxsmith::ops
