// Optional inputs and outputs that make no difference are left out.
#include "ops/infer.h"
#include "opt/structure/facts.h"
#include "opt/structure/inliner.h"

namespace onnxsmith::opt::structure {
namespace {

Outcome omit_unread_outputs(Builder& /*b*/, Node& node) {
  size_t kept = node.outputs().size();
  while (kept > 1 && (node.output(kept - 1) == nullptr || node.output(kept - 1)->unused())) --kept;
  if (kept == node.outputs().size()) return no_match();
  Node& shorter = insert_like(node, node, node.inputs(), node.attributes, kept);
  for (size_t i = 0; i < kept; ++i) {
    if (node.output(i) == nullptr) shorter.omit_output(i);
  }
  ops::infer(shorter);
  Values results = shorter.outputs();
  results.resize(node.outputs().size());
  return replace(node, results);
}

/// Exporters spell out the default, with nodes that size it for the batch.
Outcome omit_zero_state(Builder& b, Node& node) {
  constexpr size_t kHiddenState = 5;
  constexpr size_t kCellState = 6;
  Values inputs = node.inputs();
  for (const size_t state : {kHiddenState, kCellState}) {
    if (uniform_value(node.input(state)) == 0) inputs[state] = nullptr;
  }
  if (inputs == node.inputs()) return no_match();
  while (!inputs.empty() && inputs.back() == nullptr) inputs.pop_back();
  return replace(node, b.copy(node, inputs));
}

}  // namespace

void add_optional_part_rules(Rules& rules) {
  using enum Op;
  rules.push_back(
      {"omit_unread_outputs",
       "Optional last outputs that nothing reads are left out",
       Exactness::Exact,
       {Dropout, GRU, LSTM, LayerNormalization, MaxPool, RNN, SoftmaxCrossEntropyLoss, Unique},
       omit_unread_outputs});
  rules.push_back({"omit_zero_state",
                   "A recurrent layer's initial state of zeros is left out",
                   Exactness::Exact,
                   {GRU, LSTM, RNN},
                   omit_zero_state});
}

}  // namespace onnxsmith::opt::structure
