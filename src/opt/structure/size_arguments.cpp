// Arguments that are computed from shapes, where the operator has a way to say the same with
// constants: Reshape's 0 and -1, Expand's 1, positions that count from the end, Resize's scales.
#include <algorithm>

#include "emit/layout.h"
#include "ops/views.h"
#include "opt/structure/facts.h"

namespace onnxsmith::opt::structure {
namespace {

bool is_computed(const Value* value) { return value != nullptr && value->constant() == nullptr; }

/// The node with other inputs. It reads fewer computed ones, so it never adds a node.
Outcome with_inputs(Builder& b, const Node& node, const Values& inputs) {
  return replace(node, b.copy(node, inputs));
}

bool can_compute(const Builder& b, const Shape& sizes) {
  return std::ranges::all_of(sizes, [&](const Expr& size) { return b.can_compute(size); });
}

/// A target that is still computed, but in which 0 and -1 stand for as many sizes as they can.
Shape lighter_reshape_target(const Node& node) {
  const Value& x = *node.input(0);
  const Shape& result = node.output()->shape();
  Shape target = *node.input(1)->contents;
  if (target.size() != result.size()) return target;
  for (int64_t axis = 0; x.has_shape() && axis < std::min(x.rank(), std::ssize(result)); ++axis) {
    if (!target[axis].is_constant() && result[axis] == x.dim(axis)) target[axis] = 0;
  }
  // An element that turns out to be -1 would be a second one.
  const auto is_size = [](const Expr& size) { return sym::known_at_most(0, size); };
  const auto is_costly = [](const Expr& size) {
    return !size.is_constant() && size.as_symbol() == nullptr;
  };
  const auto costly = std::ranges::find_if(target, is_costly);
  if (costly == target.end() || !std::ranges::all_of(target, is_size)) return target;
  for (size_t axis = 0; axis < result.size(); ++axis) {
    if (&target[axis] != &*costly && !result[axis].presumed_positive()) return target;
  }
  *costly = -1;
  return target;
}

Outcome fix_reshape_target(Builder& b, Node& node) {
  Value* x = node.input(0);
  const Value* given = node.input(1);
  if (x == nullptr || !is_computed(given) || !node.output()->has_shape()) return no_match();
  if (const auto target = emit::constant_reshape_target(x->type.shape, node.output()->shape())) {
    return replace(node, b.op(Op::Reshape, {x, b.ints(*target)}));
  }
  constexpr std::string_view kStaysDynamic = "no constant gives this shape at every size";
  if (!given->contents) return refuse(kStaysDynamic);
  const Shape target = lighter_reshape_target(node);
  if (target == *given->contents || !can_compute(b, target)) return refuse(kStaysDynamic);
  for (size_t axis = 0; axis < target.size() && node.attributes.integer("allowzero", 0) != 0;
       ++axis) {
    // Without `allowzero`, a size that stays in the target would copy an axis when it is 0.
    const Expr& size = (*given->contents)[axis];
    if (target[axis] == size && !sym::known_unequal(size, 0)) return refuse(kStaysDynamic);
    // ONNX Runtime works out a -1 beside an empty axis only with `allowzero`.
    const bool infers_another = target[axis] != -1 && std::ranges::count(target, Expr(-1)) > 0;
    if (infers_another && !size.presumed_positive()) return refuse(kStaysDynamic);
  }
  const NodeBalance balance(b);
  const Outcome outcome = replace(node, b.op(Op::Reshape, {x, b.vector(target)}));
  return balance.saved(outcome) > 0 ? outcome : refuse(kStaysDynamic);
}

Outcome fix_expand_target(Builder& b, Node& node) {
  Value* x = node.input(0);
  const Value* given = node.input(1);
  if (x == nullptr || !x->has_shape() || !is_computed(given) || !given->contents) return no_match();
  Shape target = *given->contents;
  for (int64_t back = 1; back <= std::min(x->rank(), std::ssize(target)); ++back) {
    Expr& size = target[target.size() - back];
    if (!size.is_constant() && size == x->dim(-back)) size = 1;
  }
  if (target == *given->contents || !can_compute(b, target)) return no_match();
  const NodeBalance balance(b);
  Value* lighter = b.vector(target);
  const Outcome outcome = with_inputs(b, node, {x, lighter});
  return !is_computed(lighter) || balance.saved(outcome) > 0
             ? outcome
             : refuse("the new target would take no fewer nodes");
}

/// `size - k` as `-k`. They differ where that is negative, as it then counts from the end itself,
/// unless `k` is at most `harmless`.
std::optional<int64_t> from_the_end(const Expr& position, const Expr& size, int64_t harmless) {
  const auto offset = (position - size).constant();
  if (!offset || *offset >= 0) return std::nullopt;
  return *offset >= -harmless || sym::known_at_most(0, position) ? offset : std::nullopt;
}

std::optional<int64_t> constant_bound(const Expr& bound, const Expr& size, int64_t step) {
  if (bound.is_constant()) return bound.constant();
  if (step < 0) return from_the_end(bound, size, 1);
  // With a size below 2, both spellings of `size - 2` are clamped to 0.
  return sym::known_at_most(size, bound) ? emit::kToEnd : from_the_end(bound, size, 2);
}

Outcome fix_slice_bounds(Builder& b, Node& node) {
  if (!is_computed(node.input(1)) && !is_computed(node.input(2))) return no_match();
  const auto ranges = ops::slice_ranges(node);
  if (!ranges || !node.input(0)->has_shape()) return no_match();
  Values inputs = node.inputs();
  for (const size_t input : {1, 2}) {
    if (!is_computed(inputs.at(input)) || inputs[input]->dtype() != DType::Int64) continue;
    const auto& given = inputs[input]->contents;
    if (!given || given->size() != ranges->size()) continue;
    Ints bounds;
    for (size_t i = 0; i < ranges->size(); ++i) {
      const ops::SliceRange& range = (*ranges)[i];
      const Expr& bound = input == 1 ? range.start : range.end;
      const auto fixed = constant_bound(bound, node.input(0)->dim(range.axis), range.step);
      if (fixed && bound == (*given)[i]) bounds.push_back(*fixed);
    }
    if (bounds.size() == ranges->size()) inputs[input] = b.ints(bounds);
  }
  if (inputs == node.inputs()) return refuse("the bounds lie at no fixed distance from either end");
  return with_inputs(b, node, inputs);
}

Outcome fix_gather_index(Builder& b, Node& node) {
  constexpr int kFirstWithNegativeIndices = 11;
  Value* x = node.input(0);
  const Value* indices = node.input(1);
  if (x == nullptr || !x->has_shape() || !is_computed(indices) || !indices->contents)
    return no_match();
  const Expr& size = x->dim(node.attributes.integer("axis", 0));
  Ints fixed;
  for (const Expr& index : *indices->contents) {
    const auto position = index.is_constant() ? index.constant() : from_the_end(index, size, 1);
    if (!position) return no_match();
    fixed.push_back(*position);
  }
  if (b.opset() < kFirstWithNegativeIndices)
    return refuse("Gather takes negative indices from opset 11");
  const auto dims = static_dims(*indices);
  if (!dims) return no_match();
  return with_inputs(b, node, {x, b.constant(Tensor::from_ints(indices->dtype(), *dims, fixed))});
}

/// The ratio of two sizes, if it is the same in every run, and multiplying by it does not round.
std::optional<double> exact_scale(const Expr& to, const Expr& from) {
  constexpr int64_t kFinestStep = 64;
  constexpr int64_t kLargestScale = 1024;
  if (to == from) return 1;
  const auto ratio = sym::exact_div(to * kFinestStep, from);
  const int64_t steps = ratio ? ratio->constant().value_or(0) : 0;
  if (steps <= 0 || steps > kLargestScale * kFinestStep) return std::nullopt;
  return static_cast<double>(steps) / kFinestStep;
}

Outcome fix_resize_scales(Builder& b, Node& node) {
  Value* x = node.input(0);
  const Value* sizes = node.input(3);
  if (x == nullptr || !x->has_shape() || !is_computed(sizes) || !sizes->contents ||
      node.attributes.has("axes") || std::ssize(*sizes->contents) != x->rank() ||
      node.attributes.text("keep_aspect_ratio_policy", "stretch") != "stretch" ||
      node.attributes.text("coordinate_transformation_mode", "") == "tf_crop_and_resize") {
    return no_match();
  }
  std::vector<double> scales;
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    const auto scale = exact_scale((*sizes->contents)[axis], x->dim(axis));
    if (!scale) return refuse("no float is the ratio of the sizes in every run");
    scales.push_back(*scale);
  }
  return with_inputs(
      b, node,
      {x, node.input(1), b.constant(Tensor::from_doubles(DType::Float32, {x->rank()}, scales))});
}

}  // namespace

void add_size_argument_rules(Rules& rules) {
  rules.push_back({"fix_reshape_target",
                   "Reshape(x, computed) -> Reshape(x, constant with 0 and -1)",
                   Exactness::Exact,
                   {Op::Reshape},
                   fix_reshape_target});
  rules.push_back({"fix_expand_target",
                   "Expand(x, computed) -> Expand(x, target with 1 for the sizes of x)",
                   Exactness::Exact,
                   {Op::Expand},
                   fix_expand_target});
  rules.push_back({"fix_slice_bounds",
                   "Slice(x, size - k) -> Slice(x, -k)",
                   Exactness::Exact,
                   {Op::Slice},
                   fix_slice_bounds});
  rules.push_back({"fix_gather_index",
                   "Gather(x, size - k) -> Gather(x, -k)",
                   Exactness::Exact,
                   {Op::Gather},
                   fix_gather_index});
  rules.push_back({"fix_resize_scales",
                   "Resize(x, computed sizes) -> Resize(x, constant scales)",
                   Exactness::Exact,
                   {Op::Resize},
                   fix_resize_scales});
}

}  // namespace onnxsmith::opt::structure
