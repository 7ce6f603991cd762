#include "opt/algebra/activations.h"
#include "opt/algebra/formula.h"
#include "opt/fusion/families.h"
#include "opt/fusion/operands.h"

namespace onnxsmith::opt::fusion {
namespace {

struct Gelu {
  Value* x = nullptr;
  bool by_tanh = false;
  /// Whether `x` has no reader outside it.
  bool owns_input = false;
};

std::optional<Gelu> as_gelu(const Node& node) {
  if (node.is(Op::Gelu) || node.is(Op::CompositeGelu)) {
    Value* x = node.input(0);
    return Gelu{x, node.attributes.text("approximate", "none") == "tanh",
                x->only_reader() != nullptr};
  }
  const auto written = algebra::as_gelu(node);
  if (!written || !written->has_right_constants || !algebra::private_size(node, {written->x})) {
    return std::nullopt;
  }
  const Node* source = written->x->producer();
  return Gelu{written->x, written->approximate == "tanh",
              source != nullptr && algebra::private_size(node, source->inputs())};
}

}  // namespace

Outcome fuse_gelu(Builder& b, Node& node, const Provider& provider) {
  const auto gelu = as_gelu(node);
  if (!gelu) return no_match();
  const auto [x, bias] =
      gelu->owns_input ? split_bias(b, gelu->x, gelu->x->uses().size()) : Biased{gelu->x};
  if (bias == nullptr && b.supports(Op::Gelu, x->dtype())) return no_match();
  const std::string_view op_type = gelu->by_tanh     ? "FastGelu"
                                   : bias != nullptr ? "BiasGelu"
                                                     : "Gelu";
  if (!provider.runs(op_type, x->dtype())) return refuse(kNoKernel);
  // The kernels that can add a bias look at the last axis even without one.
  if (op_type != "Gelu" && (!x->has_shape() || x->rank() == 0)) return no_match();
  return replace(node, contrib(b, op_type, {x, bias})[0]);
}

Outcome fuse_quick_gelu(Builder& b, Node& node, const Provider& provider) {
  for (const auto& [x, gate] : algebra::either_order(node)) {
    const Node* sigmoid = algebra::sole_producer(gate, Op::Sigmoid);
    if (sigmoid == nullptr || sigmoid->input(0)->only_reader() == nullptr) continue;
    const auto step = algebra::as_step(sigmoid->input(0)->producer());
    if (!step || step->x != x || step->intercept != 0) continue;
    if (!provider.runs("QuickGelu", x->dtype())) return refuse(kNoKernel);
    return replace(node,
                   contrib(b, "QuickGelu", {x}, {{"alpha", static_cast<float>(step->slope)}})[0]);
  }
  return no_match();
}

}  // namespace onnxsmith::opt::fusion
