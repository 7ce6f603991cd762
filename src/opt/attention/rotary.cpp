#include "opt/attention/rotary.h"

#include <algorithm>
#include <array>

#include "opt/algebra/formula.h"
#include "opt/attention/pairs.h"
#include "opt/attention/trace.h"
#include "opt/layout/families.h"

namespace onnxsmith::opt::attention {
namespace {

using algebra::either_order;

/// `x` is [..., size] and the tables are [..., size / 2]. The heads are where the angles repeat.
FoundRotation assemble(std::array<View, 3> views, bool interleaved, Value* output) {
  // Three axes are [length, heads, size] or [batch, length, size].
  const bool lacks_batch = views[1].axes.size() == 3 && only_repeats(views[1].axes[1]);
  for (View& view : views) {
    if (view.axes.size() == 3) view.axes.insert(view.axes.begin() + (lacks_batch ? 0 : 1), Axis());
    if (view.axes.size() != 4 || !view.can_build()) return {};
  }
  auto& [x, cos, sin] = views;
  const auto holds_heads = [&](size_t axis) {
    return only_repeats(views[1].axes[axis]) && only_repeats(views[2].axes[axis]) &&
           size_of(views[0].axes[axis]).is_constant();
  };
  const bool by_token = !holds_heads(1);
  if (by_token && !holds_heads(2)) return {.refusal = "the heads have different angles"};
  for (View& view : views) view = by_token ? view.transposed(kByToken) : view;
  const Shape shape = x.shape();
  if (!shape[3].is_constant()) return {};
  cos.axes.erase(cos.axes.begin() + 1);
  sin.axes.erase(sin.axes.begin() + 1);
  const Heads heads = {x, *shape[1].constant(), *shape[3].constant(), shape[2]};
  return {Rotation{heads, cos, sin, interleaved, output, by_token}};
}

/// The value that `value` is another shape of.
Value* unviewed(Value* value) {
  const auto view = trace(value);
  const bool is_whole = view && View::of(view->base).reshaped(value->shape()) == view;
  return is_whole ? view->base : value;
}

/// Whether a Concat interleaves two equal parts, if it joins such parts along its last axis.
std::optional<bool> interleaves(const Node* concat) {
  if (concat == nullptr || concat->inputs().size() != 2 || !layout::is_shaped(*concat) ||
      concat->input(0)->type.shape != concat->input(1)->type.shape ||
      concat->output()->rank() < 2 || layout::axis_of(*concat) != concat->output()->rank() - 1) {
    return std::nullopt;
  }
  return concat->input(0)->dim(-1) == 1;
}

/// Whether `part` is `sign` times the first or the second elements of the pairs of `x`.
bool is_element(Value* part, Value* x, int64_t which, double sign, bool interleaved) {
  const auto half = sym::exact_div(x->dim(-1), 2);
  if (!half) return false;
  const std::vector<Reading> parts = readings(part, Through::LayoutAndScales);
  for (const Reading& whole : readings(x, Through::LayoutAndScales)) {
    const auto wanted = whole.view.sliced(x->rank() - 1, interleaved ? which : *half * which, *half,
                                          interleaved ? 2 : 1);
    for (const auto& [view, factor] : parts) {
      if (wanted && factor == sign * whole.factor && view.reshaped(wanted->shape()) == wanted)
        return true;
    }
  }
  return false;
}

/// If `turned` has (-b, a) for each pair (a, b) of `x`, whether those are interleaved.
std::optional<bool> as_quarter_turn(Value* turned, Value* x) {
  const Node* concat = unviewed(turned)->producer(Op::Concat);
  const auto interleaved = interleaves(concat);
  if (!interleaved || (!*interleaved && concat->output()->dim(-1) != x->dim(-1)))
    return std::nullopt;
  const bool turns = is_element(concat->input(0), x, 1, -1, *interleaved) &&
                     is_element(concat->input(1), x, 0, 1, *interleaved);
  return turns ? interleaved : std::nullopt;
}

std::optional<View> broadcast_to(Value* value, const Shape& shape) {
  const auto view = trace(value);
  return view ? view->broadcast(shape) : view;
}

/// x * cos + turned(x) * sin, where each angle is there for both elements of its pair.
FoundRotation as_sum(const Node& root) {
  const Shape& shape = root.output()->shape();
  if (!root.input(0)->producer(Op::Mul) || !root.input(1)->producer(Op::Mul)) return {};
  for (const auto& [straight, crossed] : either_order(root)) {
    for (const auto& [x, cos] : either_order(*straight->producer())) {
      for (const auto& [turned, sin] : either_order(*crossed->producer())) {
        if (x->type.shape != shape || turned->type.shape != shape) continue;
        const auto interleaved = as_quarter_turn(turned, x);
        if (!interleaved) continue;
        const auto half_of = [&](Value* table) {
          const auto view = broadcast_to(table, shape);
          return view ? one_of_each_pair(*view, *interleaved) : view;
        };
        const auto cosines = half_of(cos);
        const auto sines = half_of(sin);
        if (!cosines || !sines)
          return {.refusal = "the two elements of a pair may differ in angle"};
        return assemble({*trace(x), *cosines, *sines}, *interleaved, root.output());
      }
    }
  }
  return {};
}

using Factors = std::array<View, 2>;

/// The two products that `op` combines, with each factor viewed as `shape`.
std::optional<std::array<Factors, 2>> as_products(Value* value, Op op, const Shape& shape) {
  const Node* node = unviewed(value)->producer(op);
  if (node == nullptr) return std::nullopt;
  std::array<Factors, 2> products;
  for (const size_t i : {0, 1}) {
    const Node* mul = node->input(i)->producer(Op::Mul);
    if (mul == nullptr) return std::nullopt;
    for (const size_t side : {0, 1}) {
      const auto full = broadcast_to(mul->input(side), node->output()->shape());
      const auto view = full && node->output()->shape() != shape ? full->reshaped(shape) : full;
      if (!view) return std::nullopt;
      products[i][side] = *view;
    }
  }
  return products;
}

/// The view whose pairs have these first and second elements.
std::optional<View> paired(View first, const View& second, bool interleaved) {
  if (first.base != second.base || first.axes != second.axes) return std::nullopt;
  Axis& last = first.axes.back();
  const Expr distance = second.offset - first.offset;
  if (!sym::known_less(0, distance)) return std::nullopt;
  last.insert(interleaved ? last.end() : last.begin(), {2, distance});
  last = joined(last);
  return last.size() == 1 ? std::optional(first) : std::nullopt;
}

/// Concat(a * cos - b * sin, b * cos + a * sin)
FoundRotation as_concat(const Node& root) {
  const auto interleaved = interleaves(&root);
  if (!interleaved) return {};
  Shape half = root.input(0)->shape();
  if (*interleaved) half.pop_back();
  const auto first = as_products(root.input(0), Op::Sub, half);
  const auto second = first ? as_products(root.input(1), Op::Add, half) : std::nullopt;
  if (!second) return {};
  const auto has = [&](const View& left, const View& right) {
    return std::ranges::count(*second, Factors{left, right}) +
               std::ranges::count(*second, Factors{right, left}) >
           0;
  };
  for (const size_t i : {0, 1}) {
    for (const size_t j : {0, 1}) {
      const View &a = (*first)[0][i], &cos = (*first)[0][1 - i];
      const View &b = (*first)[1][j], &sin = (*first)[1][1 - j];
      const auto x = has(b, cos) && has(a, sin) ? paired(a, b, *interleaved) : std::nullopt;
      if (!x) continue;
      // The formula is symmetric, so this may be the angles, if they lie side by side too.
      FoundRotation found = assemble({*x, cos, sin}, *interleaved, root.output());
      if (found.rotation) return found;
    }
  }
  return {};
}

}  // namespace

Value* Rotation::input(Builder& b) const { return x.lies_by_token() ? x.merged(b) : x.by_head(b); }

Outcome Rotation::replace(Builder& b, Value* result) const {
  View view = View::of(result);
  if (result->rank() == 3) {
    view = view.reshaped(x.view.transposed(kByToken).shape()).value().transposed(kByToken);
  }
  if (output_by_token) view = view.transposed(kByToken);
  return {.patch = {{output, view.build(b, output->shape())}}};
}

FoundRotation find_rotation(const Node& root) {
  const Value* output = root.output();
  if (!layout::has_shape(output) || output->rank() < 3 || !is_float(output->dtype())) return {};
  return root.is(Op::Add) ? as_sum(root) : as_concat(root);
}

}  // namespace onnxsmith::opt::attention
