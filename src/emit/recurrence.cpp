#include "emit/recurrence.h"

#include "base/error.h"

#include "ops/infer.h"

namespace onnxsmith::emit {

Recurrence recur(Builder& b, const Values& states, const Values& sequences, bool backwards,
                 const RecurrenceStep& step) {
  ir::Graph* body = b.model().new_graph(b.opset());
  body->name = "step";
  Attributes attributes = {{"body", body}, {"num_scan_inputs", std::ssize(sequences)}};
  if (backwards) {
    attributes.set("scan_input_directions", Ints(sequences.size(), 1));
    attributes.set("scan_output_directions", Ints{1});
  }
  Values inputs = states;
  inputs.insert(inputs.end(), sequences.begin(), sequences.end());
  ir::Node* scan =
      b.graph().insert(b.anchor(), Op::Scan, inputs, std::move(attributes), states.size() + 1);
  scan->origin = b.origin();
  body->owner = scan;

  Values old_states;
  Values slices;
  for (const Value* state : states) old_states.push_back(body->add_input("state", state->type));
  for (const Value* sequence : sequences) {
    if (sequence->rank() == 0) fail("it cannot go through a tensor of rank 0");
    const Shape shape(sequence->shape().begin() + 1, sequence->shape().end());
    slices.push_back(body->add_input("slice", ir::Type::tensor(sequence->dtype(), shape)));
  }
  Builder inner(*body);
  inner.set_origin(b.origin());
  const Values new_states = step(inner, old_states, slices);
  for (Value* state : new_states) body->add_output(state, {});
  body->add_output(inner.op(Op::Identity, {new_states[0]}), {});
  ops::infer(*scan);

  Recurrence result = {{scan->outputs().begin(), scan->outputs().end() - 1},
                       scan->outputs().back()};
  for (size_t i = 0; i < states.size(); ++i) result.final_states[i]->type = states[i]->type;
  result.history->type = states[0]->type;
  result.history->type.shape->insert(result.history->type.shape->begin(), sequences[0]->dim(0));
  return result;
}

}  // namespace onnxsmith::emit
