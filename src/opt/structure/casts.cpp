#include "emit/arithmetic.h"
#include "opt/structure/facts.h"
#include "tensor/recipes.h"

namespace onnxsmith::opt::structure {
namespace {

Outcome remove_idle_cast(Builder& /*b*/, Node& node) {
  Value* x = node.input(0);
  if (x == nullptr || x->dtype() == DType::Unknown || x->dtype() != node.output()->dtype())
    return no_match();
  // A cast to a float of 8 bits turns infinities into the largest number.
  return is_float(x->dtype()) && !is_arithmetic(x->dtype()) ? no_match() : replace(node, x);
}

Outcome name_cast_type(Builder& b, Node& node) {
  if (node.input(0) == nullptr || node.input(1) == nullptr) return no_match();
  const DType to = node.input(1)->dtype();
  if (to == DType::Unknown) return refuse("the type is not known");
  ir::Attributes attributes = node.attributes;
  attributes.set("to", code(to));
  return replace(node, b.op(Op::Cast, {node.input(0)}, attributes));
}

Outcome merge_casts(Builder& b, Node& node) {
  const Node* inner = node.input(0) != nullptr ? node.input(0)->producer(Op::Cast) : nullptr;
  if (inner == nullptr || inner->input(0) == nullptr) return no_match();
  Value* x = inner->input(0);
  const DType from = x->dtype();
  const DType between = inner->output()->dtype();
  const DType to = node.output()->dtype();
  if (!is_arithmetic(from) || !is_arithmetic(between) || !is_arithmetic(to)) return no_match();
  if (!holds_exactly(between, from)) return refuse("the first cast may change the value");
  if (!is_float(from) && is_float(between) && is_integer(to) && !holds_exactly(to, from)) {
    return refuse("an integer that is too large wraps around, but a float need not");
  }
  return replace(node, emit::cast(b, x, to));
}

Outcome cast_filler(Builder& b, Node& node) {
  const Node* fill =
      node.input(0) != nullptr ? node.input(0)->producer(Op::ConstantOfShape) : nullptr;
  const auto number = fill != nullptr ? uniform_value(fill->output()) : std::nullopt;
  const DType to = node.output()->dtype();
  if (!number || !is_arithmetic(to) || to == DType::BFloat16) return no_match();
  if (is_integer(to) && !(*number >= lowest(to) && *number < highest(to))) {
    return refuse("the new type does not hold the number");
  }
  const Tensor filler = Tensor::from_doubles(fill->output()->dtype(), {1}, {&*number, 1});
  return replace(node,
                 b.op(Op::ConstantOfShape, fill->inputs(), {{"value", tensor::cast(filler, to)}}));
}

}  // namespace

void add_cast_rules(Rules& rules) {
  rules.push_back({"remove_idle_cast",
                   "A cast to the type that it has -> its input",
                   Exactness::Exact,
                   {Op::Cast, Op::CastLike},
                   remove_idle_cast});
  rules.push_back({"name_cast_type",
                   "CastLike(x, y) -> Cast(x)",
                   Exactness::Exact,
                   {Op::CastLike},
                   name_cast_type});
  rules.push_back({"merge_casts",
                   "Cast(Cast(x)) -> Cast(x), where the first loses nothing",
                   Exactness::Exact,
                   {Op::Cast},
                   merge_casts});
  rules.push_back({"cast_filler",
                   "Cast(ConstantOfShape(s)) -> ConstantOfShape(s) of that type",
                   Exactness::Exact,
                   {Op::Cast},
                   cast_filler});
}

}  // namespace onnxsmith::opt::structure
