#include "opt/layout/rearrangement.h"

#include <algorithm>

#include "base/error.h"
#include "ops/schema.h"

namespace onnxsmith::opt::layout {
namespace {

constexpr size_t kLongestChain = 8;

/// The axes that Unsqueeze would add to turn `from` into `to`.
std::optional<Ints> added_ones(const Shape& from, const Shape& to) {
  Ints axes;
  size_t next = 0;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (next < from.size() && from[next] == to[axis]) {
      ++next;
    } else if (to[axis] == 1) {
      axes.push_back(static_cast<int64_t>(axis));
    } else {
      return std::nullopt;
    }
  }
  return next == from.size() ? std::optional(axes) : std::nullopt;
}

std::optional<int64_t> flatten_axis(const Shape& from, const Shape& to) {
  const std::span<const Expr> dims = from;
  for (size_t axis = 0; to.size() == 2 && axis <= from.size(); ++axis) {
    if (sym::product(dims.first(axis)) == to[0] && sym::product(dims.subspan(axis)) == to[1]) {
      return axis;
    }
  }
  return std::nullopt;
}

/// Whether a constant target gives the shape. Beside an empty axis, a -1 has no one meaning.
bool has_constant_target(const Shape& from, const Shape& to) {
  const auto target = emit::constant_reshape_target(from, to);
  if (!target || std::count(target->begin(), target->end(), -1) == 0) return target.has_value();
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if ((*target)[axis] == 0 && !sym::known_less(0, to[axis])) return false;
  }
  return true;
}

/// The view, if it needs no size to be computed at run time; else null.
Value* view_without_sizes(Builder& b, Value* x, const Shape& shape) {
  if (const auto axes = added_ones(x->shape(), shape)) return emit::unsqueeze(b, x, *axes);
  if (const auto axes = added_ones(shape, x->shape())) return emit::squeeze(b, x, *axes);
  if (has_constant_target(x->shape(), shape)) return emit::reshape(b, x, shape);
  const auto axis = flatten_axis(x->shape(), shape);
  if (!axis || !b.supports(Op::Flatten, x->dtype())) return nullptr;
  return b.op(Op::Flatten, {x}, {{"axis", *axis}});
}

/// Without `allowzero`, a size that turns out to be 0 makes Reshape copy its input's instead.
bool zero_could_copy(const Shape& from, const Shape& to) {
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (sym::known_less(0, to[axis])) continue;
    if (axis >= from.size() || to[axis] == 0 || !sym::exact_div(from[axis], to[axis])) return true;
  }
  return false;
}

/// The axes of `shape` that make up each of `sizes`, in turn.
std::optional<std::vector<Ints>> group_axes(const Shape& shape, const Shape& sizes) {
  std::vector<Ints> groups(sizes.size());
  size_t group = 0;
  Expr product = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && product == sizes[group] && group + 1 < sizes.size()) {
      ++group;
      product = 1;
    }
    groups[group].push_back(static_cast<int64_t>(axis));
    product = product * shape[axis];
  }
  if (group + 1 != sizes.size() || product != sizes[group]) return std::nullopt;
  return groups;
}

Ints joined(const std::vector<Ints>& groups) {
  Ints axes;
  for (const Ints& group : groups) axes.insert(axes.end(), group.begin(), group.end());
  return axes;
}

/// `order` with the axes of size 1 moved so that it turns `from` into `to`, if that is enough.
std::optional<Ints> place_ones(const Shape& from, Ints order, const Shape& to) {
  if (from.size() != to.size()) return std::nullopt;
  const auto ones = std::stable_partition(order.begin(), order.end(),
                                          [&](int64_t axis) { return from[axis] != 1; });
  std::sort(ones, order.end());
  Ints placed;
  auto next = order.begin();
  auto next_one = ones;
  for (const Expr& size : to) {
    auto& axis = size == 1 ? next_one : next;
    if (axis == order.end() || from[*axis] != size) return std::nullopt;
    placed.push_back(*axis++);
  }
  return placed;
}

bool differ_only_at(std::span<const Shape> shapes, size_t axis) {
  return std::all_of(shapes.begin(), shapes.end(), [&](Shape shape) {
    if (shape.size() != shapes[0].size()) return false;
    shape[axis] = shapes[0][axis];
    return shape == shapes[0];
  });
}

}  // namespace

bool is_view(const Node& node) {
  return node.is(Op::Reshape) || node.is(Op::Flatten) || node.is(Op::Squeeze) ||
         node.is(Op::Unsqueeze);
}

Node* view_producer(const Value* value) {
  Node* node = value != nullptr ? value->producer() : nullptr;
  return node != nullptr && is_view(*node) && is_shaped(*node) ? node : nullptr;
}

Node* only_view_reader(const Value* value) {
  Node* node = value != nullptr ? value->only_reader() : nullptr;
  const bool views_it = node != nullptr && is_view(*node) && node->input(0) == value;
  return views_it && is_shaped(*node) ? node : nullptr;
}

Value* view_as(Builder& b, Value* x, const Shape& shape) {
  if (const Node* view = view_producer(x); view != nullptr && x->shape() != shape) {
    x = view->input(0);
  }
  if (Value* plain = view_without_sizes(b, x, shape)) return plain;

  ir::Attributes attributes;
  if (zero_could_copy(x->shape(), shape)) {
    if (!ops::has_attribute(Op::Reshape, b.opset(), "allowzero")) {
      unsupported("before opset 14, Reshape cannot take a size that may be 0");
    }
    attributes.set("allowzero", 1);
  }
  for (int64_t axis = 0; axis < x->rank(); ++axis) b.offer_size(x, axis);
  return b.op(Op::Reshape, {x, b.vector(shape)}, attributes);
}

Ints inverse_order(const Ints& order) {
  Ints inverse(order.size());
  for (int64_t i = 0; i < std::ssize(order); ++i) inverse.at(order[i]) = i;
  return inverse;
}

bool moves_only_ones(const Shape& shape, const Ints& order) {
  Ints others = order;
  std::erase_if(others, [&](int64_t axis) { return shape.at(axis) == 1; });
  return std::is_sorted(others.begin(), others.end());
}

bool Rearrangement::transpose(const Ints& order) {
  if (std::count(shape_.begin(), shape_.end(), Expr(0)) > 0) return false;
  if (moves_only_ones(shape_, order)) {
    shape_ = permuted(shape_, order);
    return true;
  }
  if (!moves_elements()) runs_ = {{sym::product(shape_), 0}};

  std::vector<Ints> runs_of_axis;
  size_t next = 0;
  for (Expr rest : shape_) {
    Ints& taken = runs_of_axis.emplace_back();
    for (; rest != 1; taken.push_back(static_cast<int64_t>(next++))) {
      if (next == runs_.size()) return false;
      if (const auto quotient = sym::exact_div(rest, runs_[next].size)) {
        rest = *quotient;
        continue;
      }
      const auto inner = sym::exact_div(runs_[next].size, rest);
      if (!inner) return false;
      split_run(next, rest, *inner);
      rest = 1;
    }
  }
  if (next != runs_.size()) return false;
  runs_ = permuted(runs_, joined(permuted(runs_of_axis, order)));
  shape_ = permuted(shape_, order);
  join_runs();
  return true;
}

void Rearrangement::split_run(size_t index, const Expr& outer, const Expr& inner) {
  const int64_t place = runs_[index].place;
  for (Run& run : runs_) run.place += run.place > place ? 1 : 0;
  runs_[index].size = outer;
  runs_.insert(runs_.begin() + index + 1, {inner, place + 1});
}

void Rearrangement::join_runs() {
  for (size_t i = runs_.size(); i-- > 1;) {
    const int64_t place = runs_[i].place;
    if (runs_[i - 1].place + 1 != place) continue;
    runs_[i - 1].size = runs_[i - 1].size * runs_[i].size;
    runs_.erase(runs_.begin() + i);
    for (Run& run : runs_) run.place -= run.place > place ? 1 : 0;
  }
}

Rearrangement::Plan Rearrangement::plan() const {
  Shape result_sizes;
  Ints places;
  for (const Run& run : runs_) {
    result_sizes.push_back(run.size);
    places.push_back(run.place);
  }
  const Shape source_sizes = permuted(result_sizes, inverse_order(places));
  const Shape& from = source_->shape();
  const auto result_groups = group_axes(shape_, result_sizes);

  if (const auto source_groups = group_axes(from, source_sizes)) {
    const Ints order = joined(permuted(*source_groups, places));
    if (const auto direct = place_ones(from, order, shape_)) return {from, *direct};
    if (!result_groups || has_constant_target(permuted(from, order), shape_)) {
      return {from, order};
    }
  }
  if (!result_groups) return {source_sizes, places};
  const Ints backwards = joined(permuted(*result_groups, inverse_order(places)));
  return {permuted(shape_, backwards), inverse_order(backwards)};
}

int64_t Rearrangement::node_count() const {
  if (!moves_elements()) return shape_ != source_->shape() ? 1 : 0;
  const auto [shape, order] = plan();
  return 1 + (shape != source_->shape() ? 1 : 0) + (permuted(shape, order) != shape_ ? 1 : 0);
}

Value* Rearrangement::build(Builder& b) const {
  if (!moves_elements()) return view_as(b, source_, shape_);
  const auto [shape, order] = plan();
  return view_as(b, emit::transpose(b, view_as(b, source_, shape), order), shape_);
}

std::vector<Chain> chains_to(Value* value) {
  std::vector<Chain> chains = {{.rearrangement = Rearrangement(value)}};
  std::vector<const Node*> links;
  int64_t freed = 0;
  int64_t freed_transposes = 0;
  while (links.size() < kLongestChain) {
    const Node* link = view_producer(value);
    if (link == nullptr) link = shaped_producer(value, Op::Transpose);
    if (link == nullptr) break;
    if (links.empty() || (freed == std::ssize(links) && value->only_reader() != nullptr)) {
      ++freed;
      freed_transposes += link->is(Op::Transpose) ? 1 : 0;
    }
    links.push_back(link);
    value = link->input(0);

    Rearrangement rearrangement(value);
    const bool follows = std::all_of(links.rbegin(), links.rend(), [&](const Node* node) {
      if (is_view(*node)) {
        rearrangement.view(node->output()->shape());
        return true;
      }
      const auto order = ops::permutation(*node);
      return order && rearrangement.transpose(*order);
    });
    if (follows) chains.push_back({rearrangement, std::ssize(links), freed, freed_transposes});
  }
  return chains;
}

std::optional<int64_t> seam_of_views(std::span<const Shape> parts, int64_t axis,
                                     std::span<const Shape> views) {
  const auto outer = [](const Shape& shape, size_t at) {
    return sym::product(std::span(shape).first(at));
  };
  const auto inner = [](const Shape& shape, size_t at) {
    return sym::product(std::span(shape).subspan(at));
  };
  std::optional<int64_t> found;
  for (size_t seam = 0; seam < views[0].size(); ++seam) {
    if (outer(views[0], seam) != outer(parts[0], axis) || !differ_only_at(views, seam)) continue;
    bool fits = true;
    bool is_constant = true;
    for (size_t i = 0; i < parts.size(); ++i) {
      fits = fits && inner(views[i], seam) == inner(parts[i], axis);
      is_constant = is_constant && views[i][seam].is_constant();
    }
    if (fits && (is_constant || !found)) found = seam;
  }
  return found;
}

}  // namespace onnxsmith::opt::layout
