// Rules for Gather and ScatterND. Gather fails on an index out of range where Slice would clamp it,
// so one becomes the other only where the indices are known to be in range.
#include <algorithm>

#include "ops/arguments.h"
#include "opt/layout/pieces.h"
#include "opt/layout/rearrangement.h"
#include "opt/layout/trial.h"

namespace onnxsmith::opt::layout {
namespace {

/// Longer lists of indices are not read.
constexpr int64_t kMostIndices = 1 << 16;

bool gathers_data(const Node& node) {
  return node.is(Op::Gather) && is_shaped(node) && has_shape(node.input(1)) &&
         !holds_sizes(node.output());
}

/// The constant indices, counted from the start, if all are known to lie in an axis of `size`.
std::optional<Ints> positions(const Value* indices, const Expr& size) {
  const Tensor* tensor = indices->constant();
  if (tensor == nullptr || tensor->size() == 0 || tensor->size() > kMostIndices) return {};
  auto all = ops::constant_ints(indices);
  if (!all) return std::nullopt;
  for (int64_t& index : *all) index += index < 0 ? size.constant().value_or(0) : 0;
  const auto [lowest, highest] = std::minmax_element(all->begin(), all->end());
  return *lowest >= 0 && sym::known_less(*highest, size) ? all : std::nullopt;
}

std::optional<Ints> positions(const Node& gather) {
  if (!gathers_data(gather)) return std::nullopt;
  return positions(gather.input(1), gather.input(0)->dim(axis_of(gather)));
}

/// A Gather like `node`, of other data at other positions.
Value* gather_like(Builder& b, const Node& node, Value* data, const Ints& positions) {
  const Ints& dims = node.input(1)->constant()->dims();
  Value* indices = b.constant(Tensor::from_ints(DType::Int64, dims, positions));
  return emit::gather(b, data, axis_of(node), indices);
}

std::optional<Expr> scalar_contents(const Value* value) {
  if (const auto numbers = ops::constant_ints(value); numbers && numbers->size() == 1) {
    return numbers->front();
  }
  if (value == nullptr || !value->contents || value->contents->size() != 1) return std::nullopt;
  return value->contents->front();
}

/// The range that picks what the indices do, in their order, from an axis of `size`.
std::optional<ops::SliceRange> as_range(const Value* indices, int64_t axis, const Expr& size) {
  if (const auto all = positions(indices, size)) {
    const int64_t step = all->size() > 1 ? (*all)[1] - (*all)[0] : 1;
    const auto uneven = [&](int64_t a, int64_t b) { return b - a != step; };
    if (step == 0 || std::adjacent_find(all->begin(), all->end(), uneven) != all->end()) return {};
    const int64_t end = all->back() + (step > 0 ? 1 : -1);
    return ops::SliceRange{axis, all->front(), end < 0 ? -emit::kToEnd : end, step};
  }
  if (const Node* view = view_producer(indices)) indices = view->input(0);
  const Node* range = indices->producer(Op::Range);
  if (range == nullptr) return std::nullopt;
  const auto start = scalar_contents(range->input(0));
  const auto end = scalar_contents(range->input(1));
  const auto step = scalar_contents(range->input(2));
  if (!start || !end || !step || step->constant().value_or(0) <= 0) return std::nullopt;
  if (!sym::known_at_most(0, *start) || !sym::known_at_most(0, *end)) return std::nullopt;
  if (!sym::known_at_most(*end, size)) return std::nullopt;
  return ops::SliceRange{axis, *start, *end, *step->constant()};
}

Outcome gather_to_slice(Builder& b, Node& node) {
  if (!gathers_data(node)) return no_match();
  Value* x = node.input(0);
  const int64_t axis = axis_of(node);
  const auto range = as_range(node.input(1), axis, x->dim(axis));
  // For a scalar index, Slice and Squeeze are one node more.
  if (!range || (node.input(1)->rank() == 0 && x->dim(axis) != 1)) return no_match();
  const Trial trial(b);
  Value* picked = emit::slice(b, x, {&*range, 1});
  return trial.if_cheaper(replace(node, view_as(b, picked, node.output()->shape())));
}

Outcome gather_of_concat(Builder& b, Node& node) {
  if (!gathers_data(node) || concat_producer(node.input(0), axis_of(node)) == nullptr) {
    return no_match();
  }
  auto picked = positions(node);
  if (!picked) return no_match();
  const auto [lowest, highest] = std::minmax_element(picked->begin(), picked->end());
  const int64_t first = *lowest;
  const auto piece = within_one_part({node.input(0), axis_of(node), first, *highest - first + 1});
  if (!piece || !piece->start.is_constant()) return refuse("the indices do not lie in one part");
  for (int64_t& index : *picked) index += *piece->start.constant() - first;
  return replace(node, gather_like(b, node, piece->source, *picked));
}

Outcome merge_gathers(Builder& b, Node& node) {
  const Node* inner = node.input(0) != nullptr ? node.input(0)->producer() : nullptr;
  if (inner == nullptr || !(inner->is(Op::Gather) || inner->is(Op::Slice))) return no_match();
  auto picked = positions(node);
  if (!picked) return no_match();

  if (inner->is(Op::Gather)) {
    const auto earlier = positions(*inner);
    if (!earlier || inner->input(1)->rank() != 1 || axis_of(*inner) != axis_of(node)) {
      return no_match();
    }
    picked = permuted(*earlier, *picked);
  } else {
    const auto piece = as_piece(node.input(0));
    if (!piece || piece->axis != axis_of(node) || !piece->start.is_constant()) return no_match();
    for (int64_t& index : *picked) index += *piece->start.constant();
  }
  return replace(node, gather_like(b, node, inner->input(0), *picked));
}

/// The index of the one element that a range picks. A Squeeze fails unless it picks one, so there
/// it is enough that the range spans one element.
std::optional<int64_t> only_index(const ops::SliceRange& range, const Expr& size, bool squeezed) {
  const auto [start, count] = ops::pick(range, size);
  if (count == 1 && start.is_constant()) return start.constant();
  const auto bounds = sym::constants(Shape{range.start, range.end});
  if (!bounds || range.step != 1 || !(squeezed || count == 1)) return std::nullopt;
  const int64_t first = (*bounds)[0], end = (*bounds)[1];
  const bool spans_one = first == -1 ? is_open_end(end) : first < end && first + 1 == end;
  return spans_one ? std::optional(first) : std::nullopt;
}

Outcome slice_to_gather(Builder& b, Node& node) {
  const Node* slice = is_shaped(node) ? shaped_producer(node.input(0), Op::Slice) : nullptr;
  const auto ranges = slice != nullptr ? cutting_ranges(*slice) : std::nullopt;
  if (!ranges || ranges->size() != 1 || holds_sizes(node.output())) return no_match();
  Value* x = slice->input(0);
  const int64_t axis = ranges->front().axis;
  Shape selected = x->shape();
  selected.erase(selected.begin() + axis);
  if (node.output()->shape() != selected) return no_match();

  const bool squeezed = node.is(Op::Squeeze) && ops::squeeze_axes(node) == Ints{axis};
  const auto index = only_index(ranges->front(), x->dim(axis), squeezed);
  if (!index) return no_match();
  const Trial trial(b);
  return trial.if_cheaper(replace(node, emit::select(b, x, axis, *index)));
}

Outcome reshape_of_gather(Builder& b, Node& node) {
  const Node* gather = is_shaped(node) ? node.input(0)->producer() : nullptr;
  if (gather == nullptr || !gathers_data(*gather)) return no_match();
  Value* indices = gather->input(1);
  if (indices->constant() == nullptr && view_producer(indices) == nullptr) return no_match();

  // The view must leave alone the axes that come from the data.
  const Shape& data = gather->input(0)->shape();
  const Shape& result = node.output()->shape();
  const int64_t before = axis_of(*gather);
  const int64_t after = std::ssize(data) - before - 1;
  if (std::ssize(result) < before + after ||
      !std::equal(data.begin(), data.begin() + before, result.begin()) ||
      !std::equal(data.end() - after, data.end(), result.end() - after)) {
    return no_match();
  }
  const Shape shape(result.begin() + before, result.end() - after);
  if (sym::product(shape) != sym::product(indices->shape())) return no_match();

  const Trial trial(b);
  indices = view_as(b, indices, shape);
  return trial.if_cheaper(replace(node, emit::gather(b, gather->input(0), before, indices)));
}

/// The Gathers that select each index of an axis of `x` in turn; none unless all are there.
std::vector<Node*> selections(const Value* x, int64_t axis, const ir::Graph& graph) {
  const int64_t size = x->dim(axis).constant().value_or(0);
  if (size < 2 || size > std::ssize(x->uses()) || x->uses().size() > kMostSiblings) return {};
  std::vector<Node*> gathers(size);
  for (const ir::Use& use : x->uses()) {
    Node& reader = *use.node;
    const auto picked = use.index == 0 ? positions(reader) : std::nullopt;
    if (picked && reader.input(1)->rank() == 0 && axis_of(reader) == axis &&
        &reader.graph() == &graph) {
      gathers[picked->front()] = &reader;
    }
  }
  if (std::count(gathers.begin(), gathers.end(), nullptr) > 0) return {};
  return gathers;
}

/// A tensor with its axis of selections merged into another one, `seam`, as the outer part of that.
struct Folding {
  Rearrangement rearrangement;
  int64_t seam = 0;
  int64_t added_nodes = 0;
};

std::optional<Folding> fold_axis(const Chain& chain, const Shape& shape, int64_t axis,
                                 int64_t seam) {
  Ints order = ops::all_axes(std::ssize(shape));
  order.erase(order.begin() + axis);
  Shape folded = permuted(shape, order);
  if (!folded[seam].is_constant()) return std::nullopt;
  folded[seam] = folded[seam] * shape[axis];
  order.insert(order.begin() + seam, axis);

  Rearrangement rearrangement = chain.rearrangement;
  if (!rearrangement.transpose(order)) return std::nullopt;
  if (rearrangement.moves_elements() && chain.freed_transposes == 0) return std::nullopt;
  rearrangement.view(folded);
  return Folding{rearrangement, seam, rearrangement.node_count() - chain.freed};
}

Outcome gathers_to_split(Builder& b, Node& node) {
  if (positions(node) != Ints{0} || node.input(1)->rank() != 0) return no_match();
  Value* x = node.input(0);
  const int64_t axis = axis_of(node);
  const std::vector<Node*> gathers = selections(x, axis, node.graph());
  if (gathers.empty()) return no_match();

  std::optional<Folding> best;
  for (const Chain& chain : chains_to(x)) {
    if (chain.length > 0 && x->uses().size() > gathers.size()) break;
    for (int64_t seam = 0; seam + 1 < x->rank(); ++seam) {
      const auto folding = fold_axis(chain, x->shape(), axis, seam);
      if (folding && (!best || folding->added_nodes < best->added_nodes)) best = folding;
    }
  }
  if (!best) return refuse("no axis of constant size can take in the selected one");

  const Trial trial(b);
  Builder ahead(**std::min_element(gathers.begin(), gathers.end(),
                                   [](const Node* x, const Node* y) { return x->precedes(*y); }));
  const Shape sizes(gathers.size(), node.output()->dim(best->seam));
  Values selected;
  for (const Node* gather : gathers) selected.push_back(gather->output());
  return trial.if_cheaper(replace_each(
      selected, emit::split(ahead, best->rearrangement.build(ahead), best->seam, sizes)));
}

Outcome remove_full_scatter(Builder& /*b*/, Node& node) {
  const Value* indices = node.input(1);
  Value* updates = node.input(2);
  if (!is_shaped(node) || !has_shape(indices) || !has_shape(updates)) return no_match();
  const Shape& shape = node.input(0)->shape();
  if (shape.empty() || updates->shape() != shape || indices->shape() != Shape{shape[0], 1}) {
    return no_match();
  }
  if (node.attributes.text("reduction", "none") != "none") {
    return refuse("the updates are combined with the data");
  }
  const auto range = as_range(indices, 0, shape[0]);
  if (!range || range->start != 0 || range->step != 1) {
    return refuse("the rows are not written in order");
  }
  return replace(node, updates);
}

}  // namespace

void add_gather_rules(Rules& rules) {
  const std::vector<Op> gather = {Op::Gather};
  rules.push_back({"gather_of_concat", "Gather(Concat(x, y)) that lies in x -> Gather(x)",
                   Exactness::Exact, gather, gather_of_concat});
  rules.push_back({"merge_gathers", "Gather(Gather(x)) or Gather(Slice(x)) -> Gather(x)",
                   Exactness::Exact, gather, merge_gathers});
  rules.push_back({"gather_to_slice", "Gather(x) at evenly spaced indices -> Slice(x), or x",
                   Exactness::Exact, gather, gather_to_slice});
  rules.push_back({"gathers_to_split", "Gathers of each index of an axis -> Split(Reshape(x))",
                   Exactness::Exact, gather, gathers_to_split});
  rules.push_back({"slice_to_gather", "Squeeze(Slice(x)) of one element -> Gather(x)",
                   Exactness::Exact, view_ops(), slice_to_gather});
  rules.push_back({"reshape_of_gather", "Reshape(Gather(x, i)) -> Gather(x, Reshape(i))",
                   Exactness::Exact, view_ops(), reshape_of_gather});
  rules.push_back({"remove_full_scatter",
                   "ScatterND(x, i, y) that overwrites all of x -> y",
                   Exactness::Exact,
                   {Op::ScatterND},
                   remove_full_scatter});
}

}  // namespace onnxsmith::opt::layout
