#include "ops/infer.h"

#include <utility>

#include "ops/infer/inference.h"

namespace onnxsmith::ops {
namespace {

constexpr int64_t kTrialBudget = 1'000'000;

const Rules& rules() {
  static const Rules all = [] {
    Rules rules;
    for (const auto add : {add_control_flow_rules, add_elementwise_rules, add_generator_rules,
                           add_indexing_rules, add_layer_rules, add_reduction_rules,
                           add_reshaping_rules, add_sequence_rules, add_spatial_rules}) {
      add(rules);
    }
    return rules;
  }();
  return all;
}

void apply_rule(Inference& in) {
  if (const Rule rule = rules().find(in.node.op())) return rule(in);
  if (const ir::Function* function = ir::find_function(in.node)) return infer_call(in, *function);
  for (ir::Graph* graph : in.node.subgraphs()) infer_graph(*graph, in.walk);
  infer_from_schema(in);
}

void infer_node(ir::Node& node, Walk& walk) {
  if (node.is(Op::Return)) return;
  Inference in(node, walk);
  apply_rule(in);
  for (const Facts& facts : in.outputs) {
    if (!facts.type.shape) continue;
    for (const Expr& dim : *facts.type.shape) {
      if (dim.range().max < 0) fail("its result would be {}", to_string(facts.type));
    }
  }
  for (size_t i = 0; i < node.outputs().size(); ++i) {
    if (ir::Value* output = node.output(i)) {
      learn(*output, std::move(in.outputs[i]), in.newest_old_symbol, walk);
    }
  }
}

/// The names of sizes in a sequence's declaration do not say that its elements agree.
Type without_names_in_sequences(const Type& type, bool in_sequence = false) {
  Type result = type;
  if (type.element) {
    result.element = std::make_shared<const Type>(without_names_in_sequences(
        *type.element, in_sequence || type.kind == Type::Kind::Sequence));
  }
  if (!in_sequence || !result.shape) return result;
  for (Expr& dim : *result.shape) {
    if (!dim.is_constant()) dim = Expr::unknown();
  }
  return result;
}

void forget_declarations(ir::Node& node) {
  const bool trusted = node.is(Op::Other) && ir::find_function(node) == nullptr;
  for (ir::Value* output : node.outputs()) {
    if (output == nullptr) continue;
    if (trusted) {
      output->type = without_names_in_sequences(output->type);
    } else {
      forget(*output);
    }
  }
  for (const ir::Graph* graph : node.subgraphs()) {
    for (ir::Value* input : graph->inputs()) forget(*input);
  }
}

}  // namespace

void infer_graph(ir::Graph& graph, Walk& walk) {
  for (ir::Node* node = graph.first(); node != nullptr; node = node->next()) {
    if (walk.trials > 0) --walk.budget;
    try {
      infer_node(*node, walk);
    } catch (const Error&) {
      // It may stand in a branch that is never taken, or a runtime may be more lenient than ONNX.
      continue;
    }
  }
}

bool infer(ir::Node& node) {
  Walk walk = {.budget = kTrialBudget};
  try {
    infer_node(node, walk);
  } catch (const Error& error) {
    fail("{} can never run: {}", ir::describe(node), error.what());
  }
  return walk.learned;
}

void infer(ir::Model& model) {
  Walk walk = {.budget = kTrialBudget + 8 * static_cast<int64_t>(model.node_count())};
  for (ir::Node* node : ir::all_nodes(model.graph())) forget_declarations(*node);
  for (ir::Value* input : model.graph().inputs()) {
    input->type = without_names_in_sequences(input->type);
    learn(*input, {}, sym::newest_symbol_id(), walk);
  }
  infer_graph(model.graph(), walk);
}

}  // namespace onnxsmith::ops
