// Activations that are written out, back into one operator. Swish and a lone Softplus stay as they
// are written, because ONNX Runtime runs their formulas faster than their operators.
#include "opt/algebra/activations.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "emit/activation.h"
#include "opt/algebra/formula.h"

namespace onnxsmith::opt::algebra {
namespace {

constexpr std::string_view kOtherConstants = "the constants are not those of the operator";

/// Replaces the formula that ends in `root` by `op` of `x`.
Outcome fuse(Builder& b, const Node& root, Op op, Value* x, ir::Attributes attributes = {}) {
  if (!can_fuse(b, op, x->dtype())) return refuse(kOperatorIsMissing);
  if (!private_size(root, {x})) return refuse(kStepIsShared);
  return replace(root, b.op(op, {x}, std::move(attributes)));
}

Outcome fuse_gelu(Builder& b, Node& node) {
  const auto gelu = as_gelu(node);
  if (!gelu) return no_match();
  if (!gelu->has_right_constants) return refuse(kOtherConstants);
  if (gelu->approximate == "none") return fuse(b, node, Op::Gelu, gelu->x);
  return fuse(b, node, Op::Gelu, gelu->x, {{"approximate", "tanh"}});
}

/// height * clip(alpha * x + beta, 0, 1)
struct Ramp {
  Value* x = nullptr;
  double alpha = 0;
  double beta = 0;
  double height = 1;
};

std::optional<Ramp> as_ramp(const Value* value) {
  const Node* node = value->producer();
  if (node == nullptr || !is_float(value->dtype())) return std::nullopt;
  if (node->is(Op::HardSigmoid)) {
    return Ramp{node->input(0), node->attributes.real("alpha", 0.2F),
                node->attributes.real("beta", 0.5F)};
  }
  const auto clip = ops::as_clip(*node);
  if (!clip || clip->min != 0 || !clip->max) return std::nullopt;
  const double height = *clip->max;
  if (!(height > 0) || !std::isfinite(height)) return std::nullopt;
  const Line line = as_line(node->input(0));
  return Ramp{line.x, line.slope / height, line.intercept / height, height};
}

Outcome fuse_hard_sigmoid(Builder& b, Node& node) {
  const Line outer = as_step(&node).value_or(Line{node.output()});
  if (outer.x->producer(Op::Clip) == nullptr || outer.intercept != 0) return no_match();
  const auto ramp = as_ramp(outer.x);
  if (!ramp || !is_near(outer.slope * ramp->height, 1, outer.x->dtype())) return no_match();
  if (ramp->x == node.input(0)) return no_match();
  // Far from zero, alpha * x + beta cancels where (x + offset) / width did not.
  if (std::abs(ramp->beta) > 4 || !std::isnormal(static_cast<float>(ramp->alpha))) {
    return refuse("the ramp lies too far from zero");
  }
  return fuse(
      b, node, Op::HardSigmoid, ramp->x,
      {{"alpha", static_cast<float>(ramp->alpha)}, {"beta", static_cast<float>(ramp->beta)}});
}

Outcome fuse_hard_swish(Builder& b, Node& node) {
  const auto product = as_product(node);
  if (!product) return no_match();
  for (const auto& [x, gate] : product->orders) {
    const auto ramp = as_ramp(gate);
    if (!ramp || ramp->x != x) continue;
    const DType dtype = x->dtype();
    if (!is_near(ramp->alpha, 1.0 / 6, dtype) || !is_near(ramp->beta, 0.5, dtype) ||
        !is_near(product->coefficient * ramp->height, 1, dtype)) {
      return refuse(kOtherConstants);
    }
    // An opset without HardSwish still says it in two nodes.
    if (can_fuse(b, Op::HardSigmoid, dtype) && private_size(node, {x}).value_or(0) > 2) {
      return replace(node, emit::hard_swish(b, x));
    }
    return fuse(b, node, Op::HardSwish, x);
  }
  return no_match();
}

/// The x of Softplus(x) or Log(1 + Exp(x)); else null.
Value* softplus_input(const Value* value) {
  if (const Node* softplus = value->producer(Op::Softplus)) return softplus->input(0);
  const Node* log = value->producer();
  if (log == nullptr || !(log->is(Op::Log) || log->is(Op::Log1p))) return nullptr;
  const Line sum = as_line(log->input(0));
  const Node* exp = sum.x->producer(Op::Exp);
  const bool adds_one = sum.slope == 1 && sum.intercept == (log->is(Op::Log) ? 1 : 0);
  return exp != nullptr && adds_one ? exp->input(0) : nullptr;
}

Outcome fuse_mish(Builder& b, Node& node) {
  for (const auto& [x, gate] : either_order(node)) {
    const Node* tanh = gate->producer(Op::Tanh);
    if (tanh != nullptr && softplus_input(tanh->input(0)) == x) return fuse(b, node, Op::Mish, x);
  }
  return no_match();
}

/// A Where that chooses by whether x is above a constant. Either may be chosen at the constant.
struct Threshold {
  Value* x = nullptr;
  double at = 0;
  Value* above = nullptr;
  Value* below = nullptr;
};

std::optional<Threshold> as_threshold(const Node& where) {
  const Node* test = where.input(0)->producer();
  if (test == nullptr) return std::nullopt;
  const bool greater = test->is(Op::Greater) || test->is(Op::GreaterOrEqual);
  if (!greater && !test->is(Op::Less) && !test->is(Op::LessOrEqual)) return std::nullopt;
  for (const auto& [x, constant] : either_order(*test)) {
    const auto at = scalar_beside(constant, x);
    if (!at) continue;
    const bool true_above = greater == (x == test->input(0));
    return Threshold{x, *at, where.input(true_above ? 1 : 2), where.input(true_above ? 2 : 1)};
  }
  return std::nullopt;
}

Outcome drop_softplus_threshold(Builder&, Node& node) {
  const auto choice = as_threshold(node);
  if (!choice || choice->above != choice->x) return no_match();
  const Node* softplus = choice->below->producer(Op::Softplus);
  if (softplus == nullptr || softplus->input(0) != choice->x) return no_match();
  // Softplus(x) exceeds x by less than exp(-x).
  if (!(std::exp(-choice->at) <= choice->at * epsilon(choice->x->dtype()) / 4)) {
    return refuse("Softplus still differs from its input at the threshold");
  }
  return replace(node, choice->below);
}

Outcome fuse_leaky_relu(Builder& b, Node& node) {
  const auto leaky = [&](Value* x, double slope) {
    return fuse(b, node, Op::LeakyRelu, x, {{"alpha", static_cast<float>(slope)}});
  };
  const auto slope_of = [](const Value* scaled, const Value* x) -> std::optional<double> {
    const auto step = as_step(scaled->producer());
    if (!step || step->x != x || step->intercept != 0) return std::nullopt;
    return step->slope;
  };
  if (node.is(Op::Where)) {
    const auto choice = as_threshold(node);
    if (!choice || choice->at != 0 || choice->above != choice->x) return no_match();
    const auto slope = slope_of(choice->below, choice->x);
    return slope ? leaky(choice->x, *slope) : no_match();
  }
  if (node.inputs().size() != 2) return no_match();
  for (const auto& [x, scaled] : either_order(node)) {
    const auto slope = slope_of(scaled, x);
    if (!slope) continue;
    if (*slope > 1 || *slope == 0) return refuse("Max does not pick x on the positive side");
    return leaky(x, *slope);
  }
  return no_match();
}

}  // namespace

std::optional<WrittenGelu> as_gelu(const Node& node) {
  constexpr double kTanhScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  constexpr Cubic kErfArgument = {0, 1 / std::numbers::sqrt2, 0, 0};
  constexpr Cubic kTanhArgument = {0, kTanhScale, 0, 0.044715 * kTanhScale};
  const auto product = as_product(node);
  if (!product) return std::nullopt;
  for (const auto& [x, gate] : product->orders) {
    const Line line = as_line(gate);
    const Node* step = line.x->producer();
    if (step == nullptr || !(step->is(Op::Erf) || step->is(Op::Tanh))) continue;
    const auto argument = as_cubic(step->input(0), x);
    if (!argument) continue;

    const auto near = [dtype = x->dtype()](double a, double b) { return is_near(a, b, dtype); };
    const Cubic& ideal = step->is(Op::Erf) ? kErfArgument : kTanhArgument;
    return WrittenGelu{x, step->is(Op::Erf) ? "none" : "tanh",
                       line.slope == line.intercept && product->coefficient * line.slope == 0.5 &&
                           std::equal(argument->begin(), argument->end(), ideal.begin(), near)};
  }
  return std::nullopt;
}

void add_activation_rules(Rules& rules) {
  constexpr Exactness kRounding = Exactness::Rounding;
  rules.insert(rules.end(),
               {{"fuse_gelu",
                 "x * (1 + Erf(x / sqrt(2))) / 2, or its form with Tanh -> Gelu(x)",
                 kRounding,
                 {Op::Mul, Op::Div},
                 fuse_gelu},
                {"fuse_hard_swish",
                 "x * Clip(x + 3, 0, 6) / 6 -> HardSwish(x)",
                 kRounding,
                 {Op::Mul, Op::Div},
                 fuse_hard_swish},
                {"fuse_hard_sigmoid",
                 "Clip(a * x + b, 0, c) / c -> HardSigmoid(x)",
                 kRounding,
                 {Op::Clip, Op::Mul, Op::Div},
                 fuse_hard_sigmoid},
                {"fuse_mish", "x * Tanh(Softplus(x)) -> Mish(x)", kRounding, {Op::Mul}, fuse_mish},
                {"drop_softplus_threshold",
                 "Where(x > 20, x, Softplus(x)) -> Softplus(x)",
                 kRounding,
                 {Op::Where},
                 drop_softplus_threshold},
                {"fuse_leaky_relu",
                 "Max(x, a * x) or Where(x > 0, x, a * x) -> LeakyRelu(x)",
                 kRounding,
                 {Op::Max, Op::Where},
                 fuse_leaky_relu}});
}

}  // namespace onnxsmith::opt::algebra
