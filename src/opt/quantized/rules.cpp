#include "opt/quantized/rules.h"

#include <algorithm>

#include "ops/arguments.h"
#include "ops/quantization.h"

namespace onnxsmith::opt {
namespace {

using ir::Op;

/// Whether each code times the scale, divided by it again, rounds to that code.
bool survives_round_trip(const Tensor& scale) {
  constexpr double kSmallest = 1e-30;
  constexpr double kLargest = 1e30;
  return scale.dtype() == DType::Float32 && std::ranges::all_of(scale.to_doubles(), [](double x) {
           return x >= kSmallest && x <= kLargest;
         });
}

rewrite::Outcome remove_idle_requantization(emit::Builder& /*b*/, ir::Node& node) {
  const ir::Node* before = node.input(0)->producer(Op::DequantizeLinear);
  if (before == nullptr) return rewrite::no_match();
  ir::Value* codes = before->input(0);
  constexpr int kWidestCode = 16;
  if (codes->dtype() != node.output()->dtype() || !is_integer(codes->dtype()) ||
      bits(codes->dtype()) > kWidestCode) {
    return rewrite::refuse("the codes change their type, or are no small integers");
  }
  if (!ops::share_grid(*before, node)) return rewrite::refuse("the scale or zero point changes");
  const auto scale = ops::constant_tensor(node.input(1));
  if (!scale || !survives_round_trip(*scale) || node.input(0)->dtype() != DType::Float32 ||
      node.attributes.has("precision")) {
    return rewrite::refuse("the way through floats may change a code");
  }
  return rewrite::replace(node, codes);
}

}  // namespace

void add_quantized_rules(std::vector<rewrite::Rule>& rules) {
  rules.push_back({"remove_idle_requantization",
                   "QuantizeLinear(DequantizeLinear(x)) with one scale and zero point -> x",
                   rewrite::Exactness::Exact,
                   {Op::QuantizeLinear},
                   remove_idle_requantization});
}

}  // namespace onnxsmith::opt
