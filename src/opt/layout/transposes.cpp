// Rules for Transpose, alone and in chains with views.
#include <algorithm>

#include "opt/layout/rearrangement.h"
#include "opt/layout/traced_chain.h"
#include "opt/layout/trial.h"

namespace onnxsmith::opt::layout {
namespace {

std::optional<Ints> order_of(const Node* node) {
  if (node == nullptr || node->input(0) == nullptr || node->output() == nullptr) return {};
  return ops::permutation(*node);
}

Outcome remove_noop_transpose(Builder& /*b*/, Node& node) {
  const auto order = order_of(&node);
  if (!order || !std::is_sorted(order->begin(), order->end())) return no_match();
  return replace(node, node.input(0));
}

Outcome merge_transposes(Builder& b, Node& node) {
  const auto second = order_of(&node);
  const Node* inner = second ? node.input(0)->producer(Op::Transpose) : nullptr;
  const auto first = order_of(inner);
  if (!first || first->size() != second->size()) return no_match();
  return replace(node, emit::transpose(b, inner->input(0), permuted(*first, *second)));
}

Outcome transpose_to_reshape(Builder& b, Node& node) {
  const auto order = is_shaped(node) ? order_of(&node) : std::nullopt;
  if (!order || !moves_only_ones(node.input(0)->shape(), *order)) return no_match();
  const Trial trial(b);
  return trial.if_cheaper(replace(node, view_as(b, node.input(0), node.output()->shape())));
}

Outcome collapse_rearrangements(Builder& b, Node& node) {
  if (!is_shaped(node)) return no_match();
  const std::vector<Chain> chains = chains_to(node.output());
  for (auto chain = chains.rbegin(); chain->length > 1; ++chain) {
    const Rearrangement& rearrangement = chain->rearrangement;
    const int64_t saved = chain->freed - rearrangement.node_count();
    const int64_t saved_moves = chain->freed_transposes - (rearrangement.moves_elements() ? 1 : 0);
    if (saved < 0 || saved_moves < 0 || saved + saved_moves == 0) continue;
    const Trial trial(b);
    return trial.if_cheaper(replace(node, rearrangement.build(b)));
  }
  return no_match();
}

Outcome collapse_computed_reshapes(Builder& b, Node& node) {
  const auto chain = traced_chain(node);
  if (!chain) return no_match();
  if (!chain->holds_when_empty)
    return refuse("the chain gives another shape when an axis is empty");
  const Trial trial(b);
  return trial.if_cheaper(replace(node, chain->rearrangement.build(b)));
}

}  // namespace

void add_transpose_rules(Rules& rules) {
  const std::vector<Op> transpose = {Op::Transpose};
  std::vector<Op> transpose_or_view = view_ops();
  transpose_or_view.push_back(Op::Transpose);
  rules.push_back({"remove_noop_transpose", "Transpose(x) that moves no axis -> x",
                   Exactness::Exact, transpose, remove_noop_transpose});
  rules.push_back({"merge_transposes", "Transpose(Transpose(x)) -> Transpose(x), or x",
                   Exactness::Exact, transpose, merge_transposes});
  rules.push_back({"transpose_to_reshape",
                   "Transpose(x) that moves only axes of size 1 -> Reshape(x)", Exactness::Exact,
                   transpose, transpose_to_reshape});
  rules.push_back({"collapse_rearrangements",
                   "a chain of Reshapes and Transposes -> at most Reshape, Transpose, Reshape",
                   Exactness::Exact, transpose_or_view, collapse_rearrangements});
  rules.push_back({"collapse_computed_reshapes",
                   "the same for a chain whose targets hold sizes that may be 0",
                   Exactness::Exact,
                   {Op::Reshape},
                   collapse_computed_reshapes});
}

}  // namespace onnxsmith::opt::layout
