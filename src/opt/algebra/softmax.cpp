// Softmax and LogSoftmax that are written out. The operators shift by the maximum, so they stay
// finite where a formula that does not would overflow.
#include "emit/arithmetic.h"
#include "opt/algebra/formula.h"

namespace onnxsmith::opt::algebra {
namespace {

/// The x of x - ReduceMax(x) over the same axes, which changes neither operator; else the value.
Value* unshifted(const Reduction& logits) {
  const Node* sub = logits.x->producer(Op::Sub);
  if (sub == nullptr) return logits.x;
  const Reduction wanted{sub->input(0), logits.axes};
  return as_reduction(sub->input(1), Op::ReduceMax) == wanted ? wanted.x : logits.x;
}

/// The x and axes of ReduceSum(Exp(x)).
std::optional<Reduction> as_sum_of_exponentials(const Value* value) {
  const auto sum = as_reduction(value, Op::ReduceSum);
  const Node* exp = sum ? sum->x->producer(Op::Exp) : nullptr;
  if (exp == nullptr) return std::nullopt;
  return Reduction{exp->input(0), sum->axes};
}

/// The operators transpose an inner axis to the end and back, which outweighs the nodes that they
/// save unless the tensor is small.
bool is_slow_along(const Value* x, int64_t axis) {
  constexpr int64_t kSmall = 1024;
  const std::span<const sym::Expr> sizes = x->shape();
  if (sym::product(sizes.subspan(axis + 1)) == 1) return false;
  return !sym::known_at_most(sym::product(sizes.subspan(1)), kSmall);
}

Outcome fuse(Builder& b, const Node& root, Op op, const Reduction& logits) {
  if (logits.axes.size() != 1) return refuse("the sum is over several axes");
  if (!b.supports(op, logits.x->dtype())) return refuse(kOperatorIsMissing);
  if (b.opset() < 13 && logits.axes[0] != logits.x->rank() - 1) {
    return refuse("before opset 13 the operator takes only the last axis");
  }
  if (is_slow_along(logits.x, logits.axes[0]))
    return refuse("ONNX Runtime is slow along an inner axis");
  for (Value* x : {unshifted(logits), logits.x}) {
    if (private_size(root, {x})) return replace(root, emit::softmax(b, op, x, logits.axes[0]));
  }
  return refuse(kStepIsShared);
}

Outcome fuse_softmax(Builder& b, Node& node) {
  const auto quotient = as_quotient(node);
  const Node* exp = quotient ? quotient->first->producer(Op::Exp) : nullptr;
  if (exp == nullptr) return no_match();
  const auto logits = as_sum_of_exponentials(quotient->second);
  if (!logits || logits->x != exp->input(0)) return no_match();
  return fuse(b, node, Op::Softmax, *logits);
}

Outcome fuse_log_softmax(Builder& b, Node& node) {
  if (node.is(Op::Log)) {
    const Node* softmax = node.input(0)->producer(Op::Softmax);
    if (softmax == nullptr) return no_match();
    if (node.input(0)->only_reader() == nullptr) return refuse(kStepIsShared);
    return replace(node, b.op(Op::LogSoftmax, softmax->inputs(), softmax->attributes));
  }
  const Node* log = node.input(1)->producer(Op::Log);
  const auto logits = log != nullptr ? as_sum_of_exponentials(log->input(0))
                                     : as_reduction(node.input(1), Op::ReduceLogSumExp);
  if (!logits || logits->x != node.input(0)) return no_match();
  return fuse(b, node, Op::LogSoftmax, *logits);
}

Outcome drop_softmax_shift(Builder& b, Node& node) {
  const auto axis = ops::softmax_axis(node);
  if (!axis) return no_match();
  Value* x = unshifted({node.input(0), {*axis}});
  return x == node.input(0) ? no_match() : replace(node, b.copy(node, {x}));
}

}  // namespace

void add_softmax_rules(Rules& rules) {
  rules.insert(rules.end(), {{"fuse_softmax",
                              "Exp(x) / ReduceSum(Exp(x)) -> Softmax(x)",
                              Exactness::Rounding,
                              {Op::Div, Op::Mul},
                              fuse_softmax},
                             {"fuse_log_softmax",
                              "Log(Softmax(x)) or x - Log(ReduceSum(Exp(x))) -> LogSoftmax(x)",
                              Exactness::Rounding,
                              {Op::Log, Op::Sub},
                              fuse_log_softmax},
                             {"drop_softmax_shift",
                              "Softmax(x - ReduceMax(x)) -> Softmax(x)",
                              Exactness::Rounding,
                              {Op::Softmax, Op::LogSoftmax},
                              drop_softmax_shift}});
}

}  // namespace onnxsmith::opt::algebra
