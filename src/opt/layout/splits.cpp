// Rules for Split.
#include <algorithm>
#include <map>

#include "opt/layout/pieces.h"
#include "opt/layout/rearrangement.h"
#include "opt/layout/trial.h"

namespace onnxsmith::opt::layout {
namespace {

/// The view of a Split of data whose outputs are few, all present, and of known ranks.
std::optional<ops::Split> as_data_split(const Node& node) {
  const Values& parts = node.outputs();
  if (!is_shaped(node) || holds_sizes(node.input(0)) || parts.size() > kMostSiblings) return {};
  return std::all_of(parts.begin(), parts.end(), has_shape) ? ops::as_split(node) : std::nullopt;
}

std::vector<Piece> pieces_of(const Node& node, const ops::Split& split) {
  std::vector<Piece> pieces;
  for (const Expr& size : split.sizes) {
    pieces.push_back({node.input(0), split.axis, pieces.empty() ? 0 : pieces.back().end(), size});
  }
  return pieces;
}

Outcome remove_noop_split(Builder& /*b*/, Node& node) {
  if (node.outputs().size() != 1 || node.output() == nullptr || node.input(0) == nullptr) {
    return no_match();
  }
  return replace(node, node.input(0));
}

Outcome split_of_concat(Builder& b, Node& node) {
  const auto split = as_data_split(node);
  if (!split || concat_producer(node.input(0), split->axis) == nullptr) return no_match();
  const Trial trial(b);
  Values parts;
  for (const Piece& piece : pieces_of(node, *split)) {
    const auto inside = within_fewer_parts(b, piece);
    if (!inside) return refuse("the Split cuts through the parts");
    parts.push_back(inside->build(b));
  }
  return trial.if_cheaper(replace(node, parts));
}

Outcome split_to_slice(Builder& b, Node& node) {
  const auto split = as_data_split(node);
  if (!split) return no_match();
  Values read = node.outputs();
  std::erase_if(read, [](const Value* part) { return part->unused(); });
  if (read.size() != 1) return no_match();
  const Trial trial(b);
  return trial.if_cheaper(replace_each(read, {as_piece(read[0])->build(b)}));
}

Outcome merge_splits(Builder& b, Node& node) {
  Node* outer = shaped_producer(node.input(0), Op::Split);
  if (outer == nullptr || node.input(0)->only_reader() == nullptr) return no_match();
  const auto whole = as_data_split(*outer);
  const auto part = as_data_split(node);
  if (!whole || !part || whole->axis != part->axis) return no_match();

  Shape sizes = whole->sizes;
  Values outputs = outer->outputs();
  const auto at = static_cast<ptrdiff_t>(node.input(0)->index());
  sizes.insert(sizes.erase(sizes.begin() + at), part->sizes.begin(), part->sizes.end());
  outputs.insert(outputs.erase(outputs.begin() + at), node.outputs().begin(), node.outputs().end());
  const Trial trial(b);
  Builder ahead(*outer);
  return trial.if_cheaper(
      replace_each(outputs, emit::split(ahead, outer->input(0), whole->axis, sizes)));
}

/// The view that alone reads each output; none unless each has one.
Values viewed_outputs(const Node& node) {
  Values views;
  for (const Value* part : node.outputs()) {
    const Node* view = only_view_reader(part);
    if (view == nullptr) return {};
    views.push_back(view->output());
  }
  return views;
}

Outcome split_to_gathers(Builder& b, Node& node) {
  const auto split = as_data_split(node);
  const Values views = split ? viewed_outputs(node) : Values();
  if (views.empty()) return no_match();
  Shape selected = node.input(0)->shape();
  selected.erase(selected.begin() + split->axis);
  for (size_t i = 0; i < views.size(); ++i) {
    if (split->sizes[i] != 1 || views[i]->shape() != selected) return no_match();
  }
  const Trial trial(b);
  Values gathers;
  for (int64_t i = 0; i < std::ssize(views); ++i) {
    gathers.push_back(emit::select(b, node.input(0), split->axis, i));
  }
  return trial.if_cheaper(replace_each(views, gathers));
}

Outcome hoist_reshapes_over_split(Builder& b, Node& node) {
  const auto split = as_data_split(node);
  const Values views = split ? viewed_outputs(node) : Values();
  if (views.size() < 2) return no_match();
  std::vector<Shape> part_shapes, view_shapes;
  for (size_t i = 0; i < views.size(); ++i) {
    part_shapes.push_back(node.output(i)->shape());
    view_shapes.push_back(views[i]->shape());
  }
  const auto seam = seam_of_views(part_shapes, split->axis, view_shapes);
  if (!seam) return refuse("the views meet along no axis");

  Shape whole = view_shapes[0];
  whole[*seam] = 0;
  Shape sizes;
  for (const Shape& shape : view_shapes) {
    sizes.push_back(shape[*seam]);
    whole[*seam] = whole[*seam] + sizes.back();
  }
  const Trial trial(b);
  Value* viewed = view_as(b, node.input(0), whole);
  return trial.if_cheaper(replace_each(views, emit::split(b, viewed, *seam, sizes)));
}

Outcome hoist_transposes_over_split(Builder& b, Node& node) {
  const auto split = as_data_split(node);
  if (!split) return no_match();
  Values transposed;
  std::vector<Ints> orders;
  std::map<Ints, int> votes;
  for (const Value* part : node.outputs()) {
    const Node* reader = part->only_reader();
    const auto order =
        reader != nullptr && is_shaped(*reader) ? ops::permutation(*reader) : std::nullopt;
    if (!order) return no_match();
    transposed.push_back(reader->output());
    orders.push_back(*order);
    ++votes[*order];
  }
  const Ints& common =
      std::max_element(votes.begin(), votes.end(), [](const auto& x, const auto& y) {
        return x.second < y.second;
      })->first;
  const Ints back = inverse_order(common);

  const Trial trial(b);
  Values parts =
      emit::split(b, emit::transpose(b, node.input(0), common), back[split->axis], split->sizes);
  for (size_t i = 0; i < parts.size(); ++i) {
    parts[i] = emit::transpose(b, parts[i], permuted(back, orders[i]));
  }
  return trial.if_cheaper(replace_each(transposed, parts));
}

}  // namespace

void add_split_rules(Rules& rules) {
  const std::vector<Op> split = {Op::Split};
  rules.push_back({"remove_noop_split", "Split(x) into one part -> x", Exactness::Exact, split,
                   remove_noop_split});
  rules.push_back({"split_of_concat", "Split(Concat(x, y)) along their seam -> x, y",
                   Exactness::Exact, split, split_of_concat});
  rules.push_back({"split_to_slice", "Split(x) of which one part is read -> Slice(x)",
                   Exactness::Exact, split, split_to_slice});
  rules.push_back({"merge_splits", "Split of a part of Split(x) -> Split(x)", Exactness::Exact,
                   split, merge_splits});
  rules.push_back({"split_to_gathers", "Split(x) with a Squeeze of each part -> Gathers of x",
                   Exactness::Exact, split, split_to_gathers});
  rules.push_back({"hoist_reshapes_over_split",
                   "Split(x) with a Reshape of each part -> Split(Reshape(x))", Exactness::Exact,
                   split, hoist_reshapes_over_split});
  rules.push_back({"hoist_transposes_over_split",
                   "Split(x) with a Transpose of each part -> Split(Transpose(x))",
                   Exactness::Exact, split, hoist_transposes_over_split});
}

}  // namespace onnxsmith::opt::layout
