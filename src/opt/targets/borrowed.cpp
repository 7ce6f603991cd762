// The conversion between opsets can write most operators in older, simpler ones. These recipes take
// a node there and back, in a model of its own.
#include <algorithm>
#include <unordered_map>

#include "base/error.h"
#include "emit/legalize.h"
#include "ops/schema.h"
#include "opt/opset/convert.h"
#include "opt/structure/inliner.h"
#include "opt/structure/rules.h"
#include "opt/targets/recipe.h"

namespace onnxsmith::opt::targets {
namespace {

/// The builder writes for none before it.
constexpr int kOldestOpset = 10;
/// It gave many old operators a definition.
constexpr int kOpsetOfDefinitions = 18;

/// A model that has a node's inputs. Their sizes are bare symbols, so that it can compute them.
class Sketch {
 public:
  Sketch(const Draft& d, int opset) : d_(d), model_(std::make_unique<ir::Model>(opset)) {
    Values inputs;
    for (Value* input : d.node.inputs()) inputs.push_back(mirror(input));
    node_ = model_->graph().insert(model_->graph().end(), d.node.op(), inputs, d.node.attributes,
                                   d.node.outputs().size());
  }

  /// Makes what `write` gives the outputs. It sees a twin of the node, which is then removed.
  void compute(const std::function<Values(const Draft&)>& write) {
    for (Value* output : node_->outputs()) {
      const Value* original = d_.node.output(output->index());
      if (original != nullptr) output->type = renamed(original->type);
      if (original == nullptr) node_->omit_output(output->index());
    }
    Builder b(*node_);
    for (Value* result : write({d_.table, *node_, b, d_.assumptions})) {
      if (result != nullptr) model_->graph().add_output(result, {});
    }
    model_->graph().remove(*node_);
    emit::legalize(*model_);
  }

  void convert(int opset) {
    static const Rules preparing = [] {
      Rules rules;
      add_structure_rules(rules);
      return rules;
    }();
    std::vector<std::string> warnings;
    model_ = convert_opset(*model_, opset, preparing, warnings);
    if (!warnings.empty())
      d_.assumptions.emplace_back("the model no longer takes inputs with an axis of size 0");
  }

  /// Puts ONNX's definition in place of the last node.
  void define() {
    Node* node = model_->graph().last();
    if (node == nullptr || !structure::inline_definition(*node))
      unsupported("it has no definition");
    ir::remove_dead_nodes(model_->graph());
  }

  /// Copies the nodes to where the original stands.
  Values paste() {
    convert(d_.b.opset());
    const ir::Graph& graph = model_->graph();
    std::unordered_map<const Value*, Value*> copies = {{nullptr, nullptr}};
    for (size_t i = 0; i < arguments_.size(); ++i) copies[graph.inputs().at(i)] = arguments_[i];
    const auto copy_of = [&](const Value* value) {
      return value != nullptr && value->constant() ? d_.b.constant(*value->constant())
                                                   : copies.at(value);
    };
    for (const Node* node : graph.nodes()) {
      if (!node->subgraphs().empty()) unsupported("its definition has a subgraph");
      Values inputs;
      for (const Value* input : node->inputs()) inputs.push_back(copy_of(input));
      const Values made = d_.b.copy(*node, inputs);
      for (size_t i = 0; i < made.size(); ++i) copies[node->output(i)] = made[i];
    }
    Values results;
    auto next = graph.outputs().begin();
    for (const Value* output : d_.node.outputs())
      results.push_back(output != nullptr && next != graph.outputs().end() ? copy_of(*next++)
                                                                           : nullptr);
    return results;
  }

 private:
  Value* mirror(Value* value) {
    if (value == nullptr) return nullptr;
    if (value->constant() != nullptr) return model_->new_constant(*value->constant());
    Value* input =
        model_->graph().add_input(std::to_string(arguments_.size()), renamed(value->type));
    if (value->contents) input->contents = renamed(*value->contents);
    model_->define_symbols(*input);
    arguments_.push_back(value);
    return input;
  }

  Shape renamed(Shape sizes) {
    for (Expr& size : sizes) {
      if (size.is_constant()) continue;
      const auto known = std::ranges::find(symbols_, size, &sym::Binding::value);
      size = known != symbols_.end() ? known->symbol : new_symbol(size);
    }
    return sizes;
  }
  ir::Type renamed(ir::Type type) {
    if (type.shape) type.shape = renamed(*type.shape);
    return type;
  }
  Expr new_symbol(const Expr& size) {
    Expr symbol = Expr::symbol({.name = to_string(size),
                                .range = size.range(),
                                .presumed_positive = size.presumed_positive()});
    symbols_.push_back({symbol, size});
    return symbol;
  }

  const Draft& d_;
  std::unique_ptr<ir::Model> model_;
  Node* node_ = nullptr;
  Values arguments_;
  std::vector<sym::Binding> symbols_;
};

Values copy_node(const Draft& d) { return d.b.copy(d.node, d.node.inputs()); }

Written as_in_opset(const Draft& d, int opset) {
  Sketch sketch(d, d.b.opset());
  sketch.compute(copy_node);
  sketch.convert(opset);
  return sketch.paste();
}

Written as_defined(const Draft& d) {
  Sketch sketch(d, d.b.opset());
  sketch.compute(copy_node);
  sketch.convert(std::max(d.b.opset(), kOpsetOfDefinitions));
  sketch.define();
  return sketch.paste();
}

}  // namespace

Values write_in_opset(const Draft& d, int opset, const std::function<Values(const Draft&)>& write) {
  Sketch sketch(d, opset);
  sketch.compute(write);
  return sketch.paste();
}

std::vector<Recipe> borrowed_recipes(const Node& node, bool may_stay) {
  std::vector<Recipe> recipes;
  for (int opset = node.opset(); opset > kOldestOpset;) {
    opset = std::max(ops::since_version(node.op(), opset).value_or(0) - 1, kOldestOpset);
    if (may_stay || !ops::exists(node.op(), opset))
      recipes.emplace_back([opset](const Draft& d) { return as_in_opset(d, opset); });
  }
  // Their definitions overflow or cancel where our own formulas do not.
  const bool has_better = node.is(Op::Softplus) || node.is(Op::GroupNormalization) ||
                          (node.is(Op::LayerNormalization) && node.outputs().size() == 1);
  if (!has_better) recipes.emplace_back(as_defined);
  return recipes;
}

}  // namespace onnxsmith::opt::targets
