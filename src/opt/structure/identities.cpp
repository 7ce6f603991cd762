// Nodes that give one of their inputs back, and logic that has a shorter form.
#include <algorithm>
#include <cmath>

#include "emit/layout.h"
#include "ops/arguments.h"
#include "ops/schema.h"
#include "ops/views.h"
#include "opt/structure/facts.h"

namespace onnxsmith::opt::structure {
namespace {

constexpr std::string_view kBroadcasts = "the other operand may broadcast it to a larger shape";

bool has_inputs(const Node& node, size_t count) {
  return node.inputs().size() == count && std::ranges::count(node.inputs(), nullptr) == 0;
}

Outcome remove_identity(Builder& /*b*/, Node& node) {
  return has_inputs(node, 1) ? replace(node, node.input(0)) : no_match();
}

Outcome remove_dropout(Builder& b, Node& node) {
  if (node.input(0) == nullptr || node.output() == nullptr) return no_match();
  if (!ops::is_deterministic(node) && ops::constant_scalar(node.input(1)) != 0.0) {
    return refuse("it may run in training mode");
  }
  Outcome outcome = replace(node, node.input(0));
  // Until opset 12 runtimes disagree on the mask of a Dropout that drops nothing.
  Value* mask = node.output(1);
  if (mask != nullptr && !mask->unused() && !ops::has_attribute(Op::Dropout, b.opset(), "ratio") &&
      static_dims(*mask)) {
    outcome.patch.push_back({mask, emit::fill(b, b.scalar(1, DType::Bool), mask->shape())});
  }
  std::erase_if(outcome.patch,
                [](const rewrite::Replacement& each) { return each.from->unused(); });
  return outcome;
}

/// The operand that leaves the other as it is, when it stands at `position`.
std::optional<double> neutral_element(Op op, size_t position, DType dtype) {
  using enum Op;
  if (position == 0 && !ops::is_commutative(op)) return std::nullopt;
  if (op == Mul || op == Div || op == Pow || op == And) return 1;
  if (op == Equal) return dtype == DType::Bool ? std::optional(1.0) : std::nullopt;
  if (op == Max) return is_float(dtype) ? -INFINITY : lowest(dtype);
  if (op != Min) return 0;
  // A double does not hold the largest integer of 64 bits.
  if (is_integer(dtype) && bits(dtype) == 64) return std::nullopt;
  return is_float(dtype) ? INFINITY : highest(dtype);
}

Outcome remove_neutral_operand(Builder& /*b*/, Node& node) {
  if (!has_inputs(node, 2)) return no_match();
  Outcome outcome;
  for (const size_t position : {1, 0}) {
    const Value* operand = node.input(position);
    Value* x = node.input(1 - position);
    const auto number = uniform_value(operand);
    if (!number || number != neutral_element(node.op(), position, operand->dtype())) continue;
    if (absorbs(*x, *operand)) return replace(node, x);
    outcome = refuse(kBroadcasts);
  }
  return outcome;
}

/// `x` in the shape of the node's result, if that takes no more nodes.
Outcome replace_with_broadcast(Builder& b, const Node& node, Value* x) {
  const auto absorbed = [&](const Value* other) { return absorbs(*x, *other); };
  if (std::ranges::all_of(node.inputs(), absorbed)) return replace(node, x);
  if (!node.output()->has_shape()) return refuse(kBroadcasts);
  const NodeBalance balance(b);
  const Outcome outcome = replace(node, emit::expand(b, x, node.output()->shape()));
  return balance.saved(outcome) >= 0 ? outcome : refuse(kBroadcasts);
}

Outcome remove_absorbed_operand(Builder& b, Node& node) {
  // Zero times a float may be NaN.
  if (!has_inputs(node, 2) || is_float(node.output()->dtype())) return no_match();
  for (Value* operand : node.inputs()) {
    if (uniform_value(operand) == (node.is(Op::Or) ? 1 : 0))
      return replace_with_broadcast(b, node, operand);
  }
  return no_match();
}

Outcome remove_lone_operand(Builder& /*b*/, Node& node) {
  Value* x = node.input(0);
  const bool adds = node.is(Op::Sum) || node.is(Op::Mean);
  if (x == nullptr || (adds && node.inputs().size() > 1) ||
      std::ranges::count(node.inputs(), x) != std::ssize(node.inputs())) {
    return no_match();
  }
  return replace(node, x);
}

Outcome cancel_double_negation(Builder& /*b*/, Node& node) {
  const Node* inner = has_inputs(node, 1) ? node.input(0)->producer(node.op()) : nullptr;
  return inner != nullptr && has_inputs(*inner, 1) ? replace(node, inner->input(0)) : no_match();
}

bool rounds(Op op) { return op == Op::Ceil || op == Op::Floor || op == Op::Round; }

Outcome remove_repeated_function(Builder& /*b*/, Node& node) {
  const Node* inner = has_inputs(node, 1) ? node.input(0)->producer() : nullptr;
  if (inner == nullptr) return no_match();
  const Value* source = inner->is(Op::Cast) ? inner->input(0) : nullptr;
  const bool is_whole = rounds(inner->op()) || (source != nullptr && is_integer(source->dtype()));
  return inner->is(node.op()) || (rounds(node.op()) && is_whole) ? replace(node, node.input(0))
                                                                 : no_match();
}

Outcome invert_comparison(Builder& b, Node& node) {
  using enum Op;
  const Node* inner = has_inputs(node, 1) ? node.input(0)->producer() : nullptr;
  if (inner == nullptr || !has_inputs(*inner, 2) || node.input(0)->only_reader() == nullptr)
    return no_match();
  for (const auto& [op, opposite] :
       {std::pair(Less, GreaterOrEqual), std::pair(Greater, LessOrEqual),
        std::pair(GreaterOrEqual, Less), std::pair(LessOrEqual, Greater)}) {
    if (!inner->is(op)) continue;
    const DType dtype = inner->input(0)->dtype();
    if (!is_integer(dtype)) return refuse("every comparison with NaN is false");
    return b.supports(opposite, dtype) ? replace(node, b.op(opposite, inner->inputs()))
                                       : no_match();
  }
  return no_match();
}

Outcome simplify_where(Builder& b, Node& node) {
  if (!has_inputs(node, 3)) return no_match();
  Value* condition = node.input(0);
  Value* yes = node.input(1);
  Value* no = node.input(2);
  if (const auto known = uniform_value(condition))
    return replace_with_broadcast(b, node, *known != 0 ? yes : no);
  if (yes == no) return replace_with_broadcast(b, node, yes);
  if (yes->dtype() == DType::Bool && uniform_value(yes) == 1 && uniform_value(no) == 0) {
    return replace_with_broadcast(b, node, condition);
  }
  const Node* negation = condition->producer(Op::Not);
  if (negation == nullptr || !has_inputs(*negation, 1)) return no_match();
  return replace(node, b.copy(node, {negation->input(0), no, yes}));
}

bool all_are(const Ints& numbers, int64_t expected) {
  return std::ranges::count(numbers, expected) == std::ssize(numbers);
}

Outcome remove_unit_pool(Builder& /*b*/, Node& node) {
  const ir::Attributes& attributes = node.attributes;
  if (!has_inputs(node, 1) || node.output() == nullptr || node.output()->unused() ||
      !attributes.has("kernel_shape") || !all_are(attributes.integers("kernel_shape"), 1) ||
      !all_are(attributes.integers("strides"), 1) || !all_are(attributes.integers("pads"), 0)) {
    return no_match();
  }
  return replace(node, node.input(0));
}

Outcome remove_unit_resize(Builder& /*b*/, Node& node) {
  Value* x = node.input(0);
  if (x == nullptr) return no_match();
  const Value* scales = node.input(node.inputs().size() == 2 ? 1 : 2);
  const bool has_sizes = ops::static_size(node.input(3)).value_or(0) > 0;
  const bool keeps_shape = has_sizes ? x->has_shape() && x->type.shape == node.output()->type.shape
                                     : uniform_value(scales) == 1;
  if (!keeps_shape) return no_match();
  if (node.attributes.text("coordinate_transformation_mode", "").starts_with("tf_") ||
      node.attributes.text("keep_aspect_ratio_policy", "stretch") != "stretch") {
    return refuse("it samples between the elements");
  }
  return replace(node, x);
}

}  // namespace

void add_identity_rules(Rules& rules) {
  using enum Op;
  constexpr Exactness kExact = Exactness::Exact;
  rules.push_back({"remove_identity", "Identity(x) -> x", kExact, {Identity}, remove_identity});
  rules.push_back({"remove_dropout",
                   "Dropout(x) -> x, unless it may train",
                   kExact,
                   {Dropout},
                   remove_dropout});
  // Not exact only in that -0 + 0 is +0.
  rules.push_back({"remove_neutral_operand",
                   "x * 1, x + 0, x ^ 1, x and true, ... -> x",
                   Exactness::Rounding,
                   {Add, And, BitShift, BitwiseOr, BitwiseXor, Div, Equal, Max, Min, Mul, Or, Pow,
                    Sub, Sum, Xor},
                   remove_neutral_operand});
  rules.push_back({"remove_absorbed_operand",
                   "x and false -> false; x or true -> true; integer * 0 -> 0",
                   kExact,
                   {And, Mul, Or},
                   remove_absorbed_operand});
  rules.push_back({"remove_lone_operand",
                   "Sum(x), Max(x, x), And(x, x), ... -> x",
                   kExact,
                   {And, BitwiseAnd, BitwiseOr, Max, Mean, Min, Or, Sum},
                   remove_lone_operand});
  rules.push_back({"cancel_double_negation",
                   "Not(Not(x)), Neg(Neg(x)) -> x",
                   kExact,
                   {BitwiseNot, Neg, Not},
                   cancel_double_negation});
  rules.push_back({"remove_repeated_function",
                   "Abs(Abs(x)) -> Abs(x); Floor(whole number) -> that",
                   kExact,
                   {Abs, Ceil, Floor, Round, Sign},
                   remove_repeated_function});
  rules.push_back({"invert_comparison",
                   "Not(a < b) -> a >= b, for integers",
                   kExact,
                   {Not},
                   invert_comparison});
  rules.push_back({"simplify_where",
                   "Where with a known or negated condition, or with equal sides",
                   kExact,
                   {Where},
                   simplify_where});
  rules.push_back({"remove_unit_pool",
                   "A pool over windows of one element -> its input",
                   kExact,
                   {AveragePool, MaxPool},
                   remove_unit_pool});
  rules.push_back({"remove_unit_resize",
                   "A Resize by 1 -> its input",
                   kExact,
                   {Resize, Upsample},
                   remove_unit_resize});
}

}  // namespace onnxsmith::opt::structure
