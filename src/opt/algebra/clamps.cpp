// Relu, Clip, and Min and Max with constants.
#include <algorithm>
#include <cmath>

#include "emit/floats.h"
#include "opt/algebra/formula.h"

namespace onnxsmith::opt::algebra {
namespace {

using emit::kInfinite;

/// A side that is open is infinite.
struct Clamp {
  Value* x = nullptr;
  double low = -kInfinite;
  double high = kInfinite;
};

std::optional<Clamp> read_clamp(const Node& node) {
  Value* x = node.input(0);
  if (node.is(Op::Relu)) return Clamp{.x = x, .low = 0};
  if (const auto clip = ops::as_clip(node)) {
    // Clip's default bounds are the finite limits, so it turns an infinity into one of those.
    if (!is_arithmetic(x->dtype())) return std::nullopt;
    const double limit = is_float(x->dtype()) ? highest(x->dtype()) : kInfinite;
    return Clamp{x, clip->min.value_or(-limit), clip->max.value_or(limit)};
  }
  if (!(node.is(Op::Max) || node.is(Op::Min)) || node.inputs().size() != 2) return std::nullopt;
  for (const auto& [operand, constant] : either_order(node)) {
    const auto bound = scalar_beside(constant, operand);
    if (!bound) continue;
    return node.is(Op::Max) ? Clamp{.x = operand, .low = *bound}
                            : Clamp{.x = operand, .high = *bound};
  }
  return std::nullopt;
}

std::optional<Clamp> as_clamp(const Node* node) {
  const auto clamp = node != nullptr ? read_clamp(*node) : std::nullopt;
  if (!clamp || !(clamp->low <= clamp->high) || !is_arithmetic(clamp->x->dtype()))
    return std::nullopt;
  const auto is_exact = [](double bound) { return std::isinf(bound) || std::abs(bound) < 0x1p53; };
  const bool exact = is_float(clamp->x->dtype()) || (is_exact(clamp->low) && is_exact(clamp->high));
  return exact ? clamp : std::nullopt;
}

/// One node, or null if there is none for the type.
Value* write_clamp(Builder& b, const Clamp& clamp) {
  Value* x = clamp.x;
  const DType dtype = x->dtype();
  if (clamp.high == kInfinite && clamp.low == 0 && b.supports(Op::Relu, dtype)) {
    return b.op(Op::Relu, {x});
  }
  if (clamp.high == kInfinite || clamp.low == -kInfinite) {
    const Op op = clamp.high == kInfinite ? Op::Max : Op::Min;
    // Before opset 8 they do not broadcast.
    if (b.opset() < 8 || !b.supports(op, dtype)) return nullptr;
    return b.op(op, {x, b.scalar(op == Op::Max ? clamp.low : clamp.high, dtype)});
  }
  if (!b.supports(Op::Clip, dtype)) return nullptr;
  return emit::clip(b, x, b.scalar(clamp.low, dtype), b.scalar(clamp.high, dtype));
}

Outcome merge_clamps(Builder& b, Node& node) {
  const auto outer = as_clamp(&node);
  const auto inner = outer ? as_clamp(outer->x->producer()) : std::nullopt;
  if (!inner) return no_match();
  const Clamp both{inner->x, std::clamp(inner->low, outer->low, outer->high),
                   std::clamp(inner->high, outer->low, outer->high)};
  if (both.low == inner->low && both.high == inner->high) return replace(node, outer->x);
  if (outer->x->only_reader() == nullptr) return refuse("something else reads the inner result");
  Value* merged = write_clamp(b, both);
  return merged != nullptr ? replace(node, merged) : refuse(kOperatorIsMissing);
}

Outcome merge_extrema(Builder& b, Node& node) {
  // Longer lists would be copied again for each link of a chain.
  constexpr size_t kMostOperands = 16;
  for (size_t i = 0; i < node.inputs().size() && i < kMostOperands; ++i) {
    const Node* inner = sole_producer(node.input(i), node.op());
    if (inner == nullptr || inner->inputs().size() + node.inputs().size() > kMostOperands) continue;
    Values operands = node.inputs();
    const auto place = operands.erase(operands.begin() + static_cast<ptrdiff_t>(i));
    operands.insert(place, inner->inputs().begin(), inner->inputs().end());
    return replace(node, b.copy(node, operands));
  }
  return no_match();
}

}  // namespace

void add_clamp_rules(Rules& rules) {
  rules.insert(rules.end(), {{"merge_clamps",
                              "Clip(Relu(x)) -> Clip(x), for any two of Relu, Clip, Min and Max",
                              Exactness::Exact,
                              {Op::Relu, Op::Clip, Op::Min, Op::Max},
                              merge_clamps},
                             {"merge_extrema",
                              "Max(Max(a, b), c) -> Max(a, b, c); also Min",
                              Exactness::Exact,
                              {Op::Min, Op::Max},
                              merge_extrema}});
}

}  // namespace onnxsmith::opt::algebra
