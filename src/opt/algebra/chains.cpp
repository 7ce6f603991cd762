// Runs of elementwise arithmetic that fewer nodes can do.
#include <algorithm>
#include <cmath>

#include "emit/arithmetic.h"
#include "ops/schema.h"
#include "opt/algebra/affine.h"
#include "opt/algebra/formula.h"
#include "tensor/recipes.h"

namespace onnxsmith::opt::algebra {
namespace {

bool jumps(const Node& node) {
  switch (node.op()) {
    case Op::Cast:
      return !is_float(node.output()->dtype());
    case Op::Ceil:
    case Op::Equal:
    case Op::Floor:
    case Op::Greater:
    case Op::GreaterOrEqual:
    case Op::Less:
    case Op::LessOrEqual:
    case Op::Mod:
    case Op::Range:
    case Op::Resize:
    case Op::Round:
    case Op::Sign:
    case Op::Upsample:
      return true;
    default:
      return false;
  }
}

/// Whether a change in the last bit could soon become a whole step, as in Floor(n / 3 * 3).
bool feeds_jump(const Value* value) {
  constexpr size_t kMostLooks = 32;
  std::vector<const Value*> reached = {value};
  size_t looks = 0;
  for (size_t i = 0; i < reached.size(); ++i) {
    for (const ir::Use& use : reached[i]->uses()) {
      const Node& reader = *use.node;
      if (++looks > kMostLooks) return false;
      // Resize jumps with its scales, not with its data.
      const bool resized = (reader.is(Op::Resize) || reader.is(Op::Upsample)) && use.index == 0;
      if (jumps(reader) && !resized) return true;
      if (ops::is_pointwise(reader.op()) || reader.is(Op::Concat) || reader.is(Op::Unsqueeze)) {
        reached.push_back(reader.output());
      }
    }
  }
  return false;
}

/// outer(inner(x))
Affine compose(const Affine& outer, const Affine& inner) {
  return {inner.x, tensor::multiply(inner.scale, outer.scale),
          inner.shifts ? tensor::add(tensor::multiply(inner.shift, outer.scale), outer.shift)
                       : outer.shift,
          outer.scales || inner.scales, outer.shifts || inner.shifts};
}

/// Whether the two broadcast to no more elements than the larger has.
bool nests(const Tensor& a, const Tensor& b) {
  const auto covers = [](const Ints& wide, const Ints& narrow) {
    return std::equal(wide.begin(), wide.end(), narrow.begin(), narrow.end(),
                      [](int64_t x, int64_t y) { return x == y || y == 1; });
  };
  return covers(a.dims(), b.dims()) || covers(b.dims(), a.dims());
}

/// Why two steps must stay apart; empty if they need not.
std::string_view obstacle_to_composing(const Affine& outer, const Affine& inner) {
  if (!nests(inner.scale, outer.scale) || !nests(inner.shift, outer.scale) ||
      !nests(inner.shift, outer.shift)) {
    return "the constants would broadcast to a larger one";
  }
  const DType dtype = inner.x->dtype();
  const Affine both = compose(outer, inner);
  for (const Affine* step : {&inner, &outer, &both}) {
    if (!is_moderate(step->scale.to_doubles(), dtype) ||
        magnitude(step->shift.to_doubles()) > highest(dtype)) {
      return "a constant is near the limits of its type";
    }
  }
  if (!inner.shifts || !outer.shifts) return {};
  // (1 - x) + 1e-9 must stay positive, and (x + 2^23) - 2^23 rounds x.
  const double first = magnitude(tensor::multiply(inner.shift, outer.scale).to_doubles());
  const double second = magnitude(outer.shift.to_doubles());
  const double larger = std::max(first, second);
  const double smallest =
      std::min({first, second, std::max(magnitude(both.shift.to_doubles()), 1.0)});
  const double most_ratio = bits(dtype) == 16 ? 8 : 256;
  return larger > most_ratio * smallest ? "one addend would swallow the other, or x" : "";
}

bool negates(const Affine& step) {
  return step.scale.size() == 1 && step.scale.uniform_value() == -1;
}

size_t nodes_for(const Affine& step) {
  return step.scales && step.shifts && !negates(step) ? 2 : 1;
}

Value* write(Builder& b, const Affine& step) {
  const auto constant = [&](const Tensor& values) {
    Ints dims = values.dims();
    dims.erase(dims.begin(),
               std::find_if(dims.begin(), dims.end(), [](int64_t n) { return n != 1; }));
    return b.constant(tensor::reshape(tensor::cast(values, step.x->dtype()), dims));
  };
  if (step.shifts && negates(step)) return emit::sub(b, constant(step.shift), step.x);
  Value* result = step.scales ? emit::mul(b, step.x, constant(step.scale)) : step.x;
  return step.shifts ? emit::add(b, result, constant(step.shift)) : result;
}

Outcome merge_constant_steps(Builder& b, Node& node) {
  auto chain = as_affine(&node);
  for (size_t length = 2; chain && length <= 3; ++length) {
    const Node* previous = chain->x->only_reader() != nullptr ? chain->x->producer() : nullptr;
    if (previous == nullptr || previous->is(Op::BatchNormalization)) break;
    const auto inner = as_affine(previous);
    if (!inner || inner->scale.rank() != chain->scale.rank()) break;
    if (inner->scale.size() == 1 && !inner->shifts && ends_formula(*previous)) break;
    if (const auto obstacle = obstacle_to_composing(*chain, *inner); !obstacle.empty()) {
      return refuse(obstacle);
    }
    chain = compose(*chain, *inner);
    if (nodes_for(*chain) >= length) continue;
    if (feeds_jump(node.output())) return refuse("the result is rounded or compared");
    return replace(node, write(b, *chain));
  }
  return no_match();
}

Outcome divide_instead_of_reciprocal(Builder& b, Node& node) {
  const auto quotient = as_quotient(node);
  if (!quotient) return no_match();
  const Value* reciprocal = node.input(node.input(0) == quotient->first ? 1 : 0);
  if (reciprocal->only_reader() == nullptr) return refuse("something else reads the reciprocal");
  if (feeds_jump(node.output())) return refuse("the result is rounded or compared");
  return replace(node, emit::div(b, quotient->first, quotient->second));
}

Outcome merge_negation(Builder& b, Node& node) {
  for (const auto& [x, other] : either_order(node)) {
    const Node* negation = sole_producer(other, Op::Neg);
    if (negation == nullptr || (node.is(Op::Sub) && x != node.input(0))) continue;
    return replace(node, b.op(node.is(Op::Add) ? Op::Sub : Op::Add, {x, negation->input(0)}));
  }
  return no_match();
}

}  // namespace

void add_chain_rules(Rules& rules) {
  rules.insert(rules.end(), {{"merge_constant_steps",
                              "(x * a + b) * c + d -> x * e + f, wherever that saves a node",
                              Exactness::Rounding,
                              {Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Neg},
                              merge_constant_steps},
                             {"divide_instead_of_reciprocal",
                              "x * Reciprocal(y) -> x / y",
                              Exactness::Rounding,
                              {Op::Mul},
                              divide_instead_of_reciprocal},
                             {"merge_negation",
                              "x + Neg(y) -> x - y, and x - Neg(y) -> x + y",
                              Exactness::Exact,
                              {Op::Add, Op::Sub},
                              merge_negation}});
}

}  // namespace onnxsmith::opt::algebra
