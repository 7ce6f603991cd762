// Rules for Slice.
#include <algorithm>
#include <map>

#include "opt/layout/pieces.h"
#include "opt/layout/trial.h"

namespace onnxsmith::opt::layout {
namespace {

using ops::SliceRange;

std::optional<std::vector<SliceRange>> ranges_of_data(const Node& slice) {
  return holds_sizes(slice.output()) ? std::nullopt : cutting_ranges(slice);
}

Outcome remove_noop_slice(Builder& /*b*/, Node& node) {
  const auto ranges = cutting_ranges(node);
  return ranges && ranges->empty() ? replace(node, node.input(0)) : no_match();
}

/// One range for both on an axis of constant size, whatever their steps.
std::optional<SliceRange> compose_picked(const SliceRange& inner, const SliceRange& outer,
                                         const Expr& size) {
  const ops::Picked first = ops::pick(inner, size);
  const ops::Picked second = ops::pick(outer, first.count);
  const auto count = second.count.constant();
  const auto start = (first.start + second.start * inner.step).constant();
  if (!size.is_constant() || !count || !start || *count == 0) return std::nullopt;
  // With two elements or more, the product of the steps is below the size.
  const int64_t step = *count == 1 ? 1 : inner.step * outer.step;
  const int64_t end = *start + (*count - 1) * step + (step > 0 ? 1 : -1);
  return SliceRange{inner.axis, *start, end < 0 ? -emit::kToEnd : end, step};
}

/// One range for both that clamps as they do, at any size of the axis.
std::optional<SliceRange> compose_bounds(const SliceRange& inner, const SliceRange& outer) {
  const auto bounds = sym::constants(Shape{inner.start, inner.end, outer.start, outer.end});
  if (!bounds || inner.step != 1 || outer.step < 1) return std::nullopt;
  const int64_t offset = (*bounds)[0], limit = (*bounds)[1];
  const int64_t start = (*bounds)[2], end = (*bounds)[3];
  const auto is_modest = [](int64_t n) { return n > -emit::kToEnd / 2 && !is_open_end(n); };
  if (offset < 0 || start < 0 || !is_modest(offset) || !is_modest(start)) return std::nullopt;

  const auto ending_at = [&](int64_t at) {
    return SliceRange{inner.axis, offset + start, at, outer.step};
  };
  if (is_open_end(end)) return ending_at(limit);
  if (end >= 0 && limit >= 0) return ending_at(std::min(limit, offset + end));
  if (end < 0 && is_open_end(limit)) return ending_at(end);
  if (end < 0 && limit < 0 && is_modest(end) && is_modest(limit)) return ending_at(limit + end);
  return std::nullopt;
}

Outcome merge_slices(Builder& b, Node& node) {
  const Node* inner = shaped_producer(node.input(0), Op::Slice);
  if (inner == nullptr) return no_match();
  auto merged = cutting_ranges(*inner);
  const auto outer_ranges = ranges_of_data(node);
  if (!merged || !outer_ranges) return no_match();

  for (const SliceRange& outer : *outer_ranges) {
    const auto same_axis = std::find_if(merged->begin(), merged->end(),
                                        [&](const SliceRange& r) { return r.axis == outer.axis; });
    if (same_axis == merged->end()) {
      merged->push_back(outer);
      continue;
    }
    auto both = compose_picked(*same_axis, outer, inner->input(0)->dim(outer.axis));
    if (!both) both = compose_bounds(*same_axis, outer);
    if (!both) return refuse("no one range picks the same elements at every size");
    *same_axis = *both;
  }
  const Trial trial(b);
  return trial.unless_dearer(replace(node, emit::slice(b, inner->input(0), *merged)));
}

Outcome slice_of_concat(Builder& b, Node& node) {
  if (shaped_producer(node.input(0), Op::Concat) == nullptr) return no_match();
  auto ranges = ranges_of_data(node);
  if (!ranges) return no_match();
  for (SliceRange& range : *ranges) {
    if (range.step != 1 || concat_producer(node.input(0), range.axis) == nullptr) continue;
    const Trial trial(b);
    const auto piece = within_fewer_parts(b, piece_of(node.input(0), range));
    if (!piece) return refuse("the Slice cuts through the parts");
    range = piece->range();
    return trial.unless_dearer(replace(node, emit::slice(b, piece->source, *ranges)));
  }
  return no_match();
}

Outcome slice_of_pad(Builder& b, Node& node) {
  const Node* producer = shaped_producer(node.input(0), Op::Pad);
  const auto pad = producer != nullptr ? ops::as_pad(*producer) : std::nullopt;
  auto ranges = pad ? ranges_of_data(node) : std::nullopt;
  if (!ranges) return no_match();

  Value* x = producer->input(0);
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    if (pad->begin[axis] == 0 && pad->end[axis] == 0) continue;
    const auto range = std::find_if(ranges->begin(), ranges->end(),
                                    [&](const SliceRange& r) { return r.axis == axis; });
    if (range == ranges->end() || range->step != 1) return refuse("the Slice keeps some padding");
    Piece piece = piece_of(node.input(0), *range);
    piece.source = x;
    piece.start = piece.start - pad->begin[axis];
    if (!sym::known_at_most(0, piece.start) || !sym::known_at_most(piece.end(), x->dim(axis))) {
      return refuse("the Slice keeps some padding");
    }
    *range = piece.range();
  }
  const Trial trial(b);
  return trial.unless_dearer(replace(node, emit::slice(b, x, *ranges)));
}

Outcome slices_to_split(Builder& b, Node& node) {
  const auto first = holds_sizes(node.output()) ? std::nullopt : as_piece(node.output());
  if (!first || first->start != 0 || !first->count.is_constant()) return no_match();
  Value* x = first->source;
  const auto size = x->dim(first->axis).constant();
  if (!size || x->uses().size() > kMostSiblings) return no_match();

  // By where they start; of those that start together, the shortest.
  std::map<int64_t, std::pair<int64_t, Node*>> siblings;
  for (const ir::Use& use : x->uses()) {
    if (!use.node->is(Op::Slice) || use.index != 0 || &use.node->graph() != &node.graph()) continue;
    const auto piece = as_piece(use.node->output());
    const auto bounds = piece ? sym::constants(Shape{piece->start, piece->count}) : std::nullopt;
    if (!bounds || piece->axis != first->axis || (*bounds)[1] == 0) continue;
    auto& slot = siblings.try_emplace((*bounds)[0], (*bounds)[1], use.node).first->second;
    if ((*bounds)[1] < slot.first) slot = {(*bounds)[1], use.node};
  }
  if (siblings.size() < 2 || first->count == 0) return no_match();
  siblings[0] = {*first->count.constant(), &node};

  Shape sizes;
  Values slices;
  Node* earliest = &node;
  for (int64_t at = 0; at < *size;) {
    const auto next = siblings.find(at);
    if (next == siblings.end()) return refuse("the Slices do not cover the axis");
    const auto [count, slice] = next->second;
    sizes.emplace_back(count);
    slices.push_back(slice->output());
    if (slice->precedes(*earliest)) earliest = slice;
    at += count;
  }
  const Trial trial(b);
  Builder ahead(*earliest);
  return trial.if_cheaper(replace_each(slices, emit::split(ahead, x, first->axis, sizes)));
}

}  // namespace

void add_slice_rules(Rules& rules) {
  const std::vector<Op> slice = {Op::Slice};
  rules.push_back({"remove_noop_slice", "Slice(x) that keeps every element -> x", Exactness::Exact,
                   slice, remove_noop_slice});
  rules.push_back(
      {"merge_slices", "Slice(Slice(x)) -> Slice(x)", Exactness::Exact, slice, merge_slices});
  rules.push_back({"slice_of_concat", "Slice(Concat(x, y)) that lies in x -> Slice(x), or x",
                   Exactness::Exact, slice, slice_of_concat});
  rules.push_back({"slice_of_pad", "Slice(Pad(x)) that drops the padding -> Slice(x), or x",
                   Exactness::Exact, slice, slice_of_pad});
  rules.push_back({"slices_to_split", "Slices that cover an axis of x -> Split(x)",
                   Exactness::Exact, slice, slices_to_split});
}

}  // namespace onnxsmith::opt::layout
