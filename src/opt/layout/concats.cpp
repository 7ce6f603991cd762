// Rules for Concat.
#include <algorithm>

#include "opt/layout/pieces.h"
#include "opt/layout/rearrangement.h"
#include "opt/layout/trial.h"

namespace onnxsmith::opt::layout {
namespace {

/// Whether it is a Concat of data, all of whose parts have known ranks.
bool joins_data(const Node& node) {
  return node.is(Op::Concat) && is_shaped(node) && !holds_sizes(node.output()) &&
         std::all_of(node.inputs().begin(), node.inputs().end(), has_shape);
}

Outcome remove_noop_concat(Builder& b, Node& node) {
  if (node.inputs().size() == 1 && node.input(0) != nullptr) return replace(node, node.input(0));
  if (!joins_data(node)) return no_match();
  const int64_t axis = axis_of(node);
  Values parts = node.inputs();
  std::erase_if(parts, [&](const Value* part) { return part->dim(axis) == 0; });
  if (parts.empty() || parts.size() == node.inputs().size()) return no_match();
  return replace(node, emit::concat(b, parts, axis));
}

/// The Concat that makes `part`, if it can become a part of the one that reads it.
const Node* nested_concat(const Value* part, int64_t axis) {
  const Node* inner = part->producer();
  const bool nests = inner != nullptr && part->only_reader() != nullptr && joins_data(*inner) &&
                     axis_of(*inner) == axis;
  return nests ? inner : nullptr;
}

Outcome merge_concats(Builder& b, Node& node) {
  if (!joins_data(node)) return no_match();
  const int64_t axis = axis_of(node);
  // The outermost takes the whole tree at once; link by link, a chain would take quadratic time.
  const Node* reader = node.output()->only_reader();
  if (reader != nullptr && joins_data(*reader) && axis_of(*reader) == axis) return no_match();

  Values parts;
  for (Values pending(node.inputs().rbegin(), node.inputs().rend()); !pending.empty();) {
    Value* part = pending.back();
    pending.pop_back();
    if (const Node* inner = nested_concat(part, axis)) {
      pending.insert(pending.end(), inner->inputs().rbegin(), inner->inputs().rend());
    } else {
      parts.push_back(part);
    }
  }
  return parts == node.inputs() ? no_match() : replace(node, emit::concat(b, parts, axis));
}

Outcome concat_of_slices(Builder& b, Node& node) {
  if (!joins_data(node)) return no_match();
  const int64_t axis = axis_of(node);
  const Trial trial(b);
  Values parts;
  for (size_t i = 0, length = 1; i < node.inputs().size(); i += length) {
    auto run = as_piece(node.input(i));
    for (length = 1; run && run->axis == axis; ++length) {
      const auto next = as_piece(node.input(i + length));
      if (!next || next->source != run->source || next->axis != axis) break;
      if (next->start != run->end()) break;
      run->count = run->count + next->count;
    }
    parts.push_back(length > 1 ? run->build(b) : node.input(i));
  }
  if (parts.size() == node.inputs().size()) return no_match();
  return trial.if_cheaper(replace(node, emit::concat(b, parts, axis)));
}

Outcome concat_of_gathers(Builder& b, Node& node) {
  const Node* first = joins_data(node) ? shaped_producer(node.input(0), Op::Gather) : nullptr;
  if (first == nullptr) return no_match();
  const int64_t axis = axis_of(*first);
  const int64_t index_axis = axis_of(node) - axis;
  Values indices;
  for (const Value* part : node.inputs()) {
    const Node* gather = shaped_producer(part, Op::Gather);
    if (gather == nullptr || gather->input(0) != first->input(0) || axis_of(*gather) != axis) {
      return no_match();
    }
    Value* index = gather->input(1);
    if (!has_shape(index) || index_axis < 0 || index_axis >= index->rank()) return no_match();
    if (index->dtype() != first->input(1)->dtype()) return no_match();
    indices.push_back(index);
  }
  const Trial trial(b);
  Value* all = emit::concat(b, indices, index_axis);
  return trial.if_cheaper(replace(node, emit::gather(b, first->input(0), axis, all)));
}

/// Whether a reader cuts the value up again, which other rules then resolve to the parts.
bool is_cut_again(const Value* value) {
  return std::any_of(value->uses().begin(), value->uses().end(), [](const ir::Use& use) {
    return use.index == 0 &&
           (use.node->is(Op::Gather) || use.node->is(Op::Slice) || use.node->is(Op::Split));
  });
}

Outcome concat_of_reshapes(Builder& b, Node& node) {
  if (!joins_data(node)) return no_match();
  Values sources;
  std::vector<Shape> part_shapes, source_shapes;
  for (const Value* part : node.inputs()) {
    const Node* view = view_producer(part);
    if (view == nullptr) return no_match();
    sources.push_back(view->input(0));
    part_shapes.push_back(part->shape());
    source_shapes.push_back(view->input(0)->shape());
  }
  if (is_cut_again(node.output())) return no_match();
  const auto seam = seam_of_views(part_shapes, axis_of(node), source_shapes);
  if (!seam) return refuse("the sources meet along no axis");
  const Trial trial(b);
  Value* joined = emit::concat(b, sources, *seam);
  return trial.if_cheaper(replace(node, view_as(b, joined, node.output()->shape())));
}

}  // namespace

void add_concat_rules(Rules& rules) {
  const std::vector<Op> concat = {Op::Concat};
  rules.push_back({"remove_noop_concat", "Concat(x) -> x, and empty parts go", Exactness::Exact,
                   concat, remove_noop_concat});
  rules.push_back({"merge_concats", "Concat(Concat(x, y), z) -> Concat(x, y, z)", Exactness::Exact,
                   concat, merge_concats});
  rules.push_back({"concat_of_slices",
                   "Concat of neighbouring Slices of x, or outputs of Split(x) -> Slice(x), or x",
                   Exactness::Exact, concat, concat_of_slices});
  rules.push_back({"concat_of_gathers",
                   "Concat(Gather(x, i), Gather(x, j)) -> Gather(x, Concat(i, j))",
                   Exactness::Exact, concat, concat_of_gathers});
  rules.push_back({"concat_of_reshapes", "Concat(Reshape(x), Reshape(y)) -> Reshape(Concat(x, y))",
                   Exactness::Exact, concat, concat_of_reshapes});
}

}  // namespace onnxsmith::opt::layout
