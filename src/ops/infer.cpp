#include "ops/infer.h"

#include <utility>

#include "ops/infer/contrib.h"
#include "ops/infer/inference.h"
#include "ops/plugins.h"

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

void infer_plugin(Inference& in, Plugin plugin) {
  if (plugin != Plugin::SelfAttention) return in.set_shape(in.input(0).type.shape);
  const Shape packed = in.shape_of_rank(0, 5);
  in.set_shape(Shape{packed[0], packed[1], packed[2], packed[4]});
}

void apply_rule(Inference& in) {
  if (const Rule rule = rules().find(in.node.op())) return rule(in);
  if (infer_contrib(in)) return;
  if (const ir::Function* function = ir::find_function(in.node)) return infer_call(in, *function);
  if (const auto plugin = as_plugin(in.node)) return infer_plugin(in, *plugin);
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

/// A declared type with other symbols. In a sequence they are anonymous: a name there does not say
/// that all elements agree.
Type restated(Type type, std::span<const sym::Binding> bindings, bool in_sequence = false) {
  if (type.element) {
    in_sequence |= type.kind == Type::Kind::Sequence;
    return container_of(type.kind, restated(*type.element, bindings, in_sequence));
  }
  if (!type.shape) return type;
  for (Expr& dim : *type.shape) {
    if (!dim.is_constant()) dim = in_sequence ? Expr::unknown() : sym::substitute(dim, bindings);
  }
  return type;
}

/// Starts from the declarations that are trusted.
void infer_afresh(ir::Model& model, std::span<const sym::Binding> bindings) {
  for (ir::Node* node : ir::all_nodes(model.graph())) {
    const bool trusted =
        node->is(Op::Other) && ir::find_function(*node) == nullptr && !as_plugin(*node);
    for (ir::Value* output : node->outputs()) {
      if (output == nullptr) continue;
      Type declared = trusted ? restated(output->type, bindings) : Type{};
      forget(*output);
      output->type = std::move(declared);
    }
    for (const ir::Graph* graph : node->subgraphs()) {
      for (ir::Value* input : graph->inputs()) forget(*input);
    }
  }
  Walk walk = {.budget = kTrialBudget + 8 * static_cast<int64_t>(model.node_count())};
  for (ir::Value* input : model.graph().inputs()) {
    input->type = restated(input->type, bindings);
    learn(*input, {}, sym::newest_symbol_id(), walk);
  }
  infer_graph(model.graph(), walk);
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
  infer_afresh(model, {});
  const std::vector<sym::Binding> positive = find_positive_sizes(model);
  if (!positive.empty()) infer_afresh(model, positive);
}

}  // namespace onnxsmith::ops
