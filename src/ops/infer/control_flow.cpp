// Branches, loops and calls. A symbol that is made in a body holds for one run of that body, so it
// never reaches the outputs of the node that owns it.
#include <algorithm>
#include <utility>

#include "ops/infer/inference.h"

namespace onnxsmith::ops {
namespace {

constexpr int kDeepestTrial = 24;
constexpr int kMostRounds = 6;

bool may_try(const Walk& walk) { return walk.trials < kDeepestTrial && walk.budget > 0; }

/// Infers a body from assumed inputs, and at its end puts back all that was known before.
class Trial {
 public:
  Trial(ir::Graph& body, Walk& walk) : body_(body), walk_(walk), learned_(walk.learned) {
    ++walk.trials;
    set_aside(body.inputs());
    for (ir::Node* node : ir::all_nodes(body)) {
      set_aside(node->outputs());
      for (const ir::Graph* inner : node->subgraphs()) set_aside(inner->inputs());
    }
  }
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial() {
    for (auto& [value, facts] : facts_) {
      value->type = std::move(facts.type);
      value->contents = std::move(facts.contents);
    }
    for (auto& [node, attributes] : attributes_) node->attributes = std::move(attributes);
    walk_.learned = learned_;
    --walk_.trials;
  }

  void replace_attributes(ir::Node& node, ir::Attributes attributes) {
    attributes_.emplace_back(&node, std::exchange(node.attributes, std::move(attributes)));
  }

  std::vector<Facts> run(const std::vector<Facts>& inputs) {
    for (size_t i = 0; i < std::min(inputs.size(), body_.inputs().size()); ++i) {
      learn(*body_.inputs()[i], inputs[i], sym::newest_symbol_id(), walk_);
    }
    infer_graph(body_, walk_);
    std::vector<Facts> outputs;
    for (const ir::Value* output : body_.outputs()) {
      outputs.push_back(output != nullptr ? facts_of(*output) : Facts{});
    }
    return outputs;
  }

 private:
  void set_aside(const ir::Values& values) {
    for (ir::Value* value : values) {
      if (value == nullptr) continue;
      facts_.emplace_back(value, facts_of(*value));
      forget(*value);
    }
  }

  ir::Graph& body_;
  Walk& walk_;
  bool learned_;
  std::vector<std::pair<ir::Value*, Facts>> facts_;
  std::vector<std::pair<ir::Node*, ir::Attributes>> attributes_;
};

ir::Graph& body_of(const Inference& in, std::string_view name) {
  ir::Graph* const* graph = in.attributes.get<ir::Graph*>(name);
  if (graph == nullptr || *graph == nullptr) fail("it has no {}", name);
  if (std::ranges::count((*graph)->outputs(), nullptr) > 0) fail("its {} lacks an output", name);
  return **graph;
}

/// Whether the symbol means the same outside of the node's bodies as inside.
bool is_outer(const Inference& in, const Expr& symbol) {
  if (symbol.as_symbol()->id > in.newest_old_symbol) return false;
  const auto source = in.node.graph().model().source(symbol);
  // A trial starts from nothing, so its inner symbols are all new.
  if (!source) return in.walk.trials > 0 || !symbol.as_symbol()->name.empty();
  for (const ir::Graph* graph = source->value->graph(); graph != nullptr; graph = graph->parent()) {
    if (graph->owner == &in.node) return false;
  }
  return true;
}

void hide_inner(const Inference& in, std::optional<Elements>& exprs, sym::Range range) {
  if (!exprs) return;
  for (Expr& expr : *exprs) {
    const auto outer = [&](const Expr& symbol) { return is_outer(in, symbol); };
    if (!std::ranges::all_of(expr.symbols(), outer)) expr = Expr::unknown(range);
  }
}

Type seen_from_outside(const Inference& in, Type type) {
  hide_inner(in, type.shape, sym::kSizeRange);
  if (!type.element) return type;
  return container_of(type.kind, seen_from_outside(in, *type.element));
}

Facts seen_from_outside(const Inference& in, const ir::Value& value) {
  Facts facts = {seen_from_outside(in, value.type), value.contents};
  hide_inner(in, facts.contents, {});
  return facts;
}

void enter(Inference& in, ir::Graph& body, const std::vector<Facts>& inputs) {
  if (body.inputs().size() != inputs.size()) fail("its body needs {} inputs", inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    learn(*body.inputs()[i], inputs[i], in.newest_old_symbol, in.walk);
  }
  infer_graph(body, in.walk);
}

void infer_if(Inference& in) {
  const std::array branches = {&body_of(in, "then_branch"), &body_of(in, "else_branch")};
  for (ir::Graph* branch : branches) {
    enter(in, *branch, {});
    if (branch->outputs().size() != in.node.outputs().size()) fail("a branch has other outputs");
  }
  const auto condition = in.scalar(0).constant();
  for (size_t i = 0; i < in.node.outputs().size(); ++i) {
    Facts& facts = in.outputs[i] =
        seen_from_outside(in, *branches[condition == 0 ? 1 : 0]->outputs()[i]);
    if (condition) continue;
    Facts other = seen_from_outside(in, *branches[1]->outputs()[i]);
    if (facts.type.kind == Type::Kind::Unknown) std::swap(facts, other);
    generalize(facts, other, in.newest_old_symbol);
  }
}

/// Weakens the facts about the values that a Loop carries until they hold in every iteration.
void find_invariant(Inference& in, ir::Graph& body, std::vector<Facts>& inputs) {
  const std::span carried = std::span(inputs).subspan(2);
  if (carried.empty()) return;
  for (int round = 0; round < kMostRounds && may_try(in.walk); ++round) {
    const std::vector<Facts> outputs = Trial(body, in.walk).run(inputs);
    bool changed = false;
    for (size_t i = 0; i < carried.size(); ++i) {
      changed |= generalize(carried[i], outputs[i + 1], in.newest_old_symbol);
    }
    if (!changed) return;
  }
  for (Facts& facts : carried) generalize(facts, {}, in.newest_old_symbol);
}

/// What all iterations give, along a new axis.
Type stacked(const Inference& in, const ir::Value& each, int64_t axis, const Expr& count) {
  Type type = seen_from_outside(in, each.type);
  if (!type.shape) return type;
  Shape& shape = *type.shape;
  for (Expr& dim : shape) {
    // Without an iteration, a runtime has no size to copy.
    if (count.range().min < 1 && !dim.is_constant()) dim = Expr::unknown();
  }
  shape.insert(shape.begin() + normalize_axis(axis, std::ssize(shape) + 1), count);
  return type;
}

void infer_loop(Inference& in) {
  ir::Graph& body = body_of(in, "body");
  std::vector<Facts> inputs = {{Type::tensor(DType::Int64), {}}, {Type::tensor(DType::Bool), {}}};
  for (size_t i = 2; i < in.node.inputs().size(); ++i) inputs.push_back(facts_of(in.input(i)));
  // ONNX Runtime gives these two the rank that the body declares, which may be 0 or 1.
  for (size_t i = 0; i < std::min<size_t>(2, body.inputs().size()); ++i) {
    inputs[i].type.shape = body.inputs()[i]->type.shape.value_or(Shape{});
  }
  inputs[0].contents = {Expr::unknown()};
  // The body runs only while the condition holds.
  if (in.has(1)) inputs[1].contents = Elements{1};
  const size_t carried = inputs.size() - 2;
  if (body.outputs().size() < std::max(carried, in.node.outputs().size()) + 1) {
    fail("its body has too few outputs");
  }
  find_invariant(in, body, inputs);
  enter(in, body, inputs);

  const ir::Value* goes_on = body.outputs()[0];
  const ir::Node* copy = goes_on->producer(Op::Identity);
  const bool passed_on = (copy != nullptr ? copy->input(0) : goes_on) == body.inputs()[1];
  const bool starts = !in.has(1) || in.scalar(1) == 1;
  const Expr most = in.has(0) ? sym::max(in.scalar(0), 0) : Expr::unknown({.min = 1});
  const bool counted = in.has(0) && starts && (passed_on || goes_on->contents == Elements{1});
  const Expr trips =
      counted ? most : Expr::unknown({starts && most.range().min > 0 ? 1 : 0, most.range().max});
  for (size_t i = 0; i < in.node.outputs().size(); ++i) {
    const ir::Value& result = *body.outputs()[i + 1];
    if (i >= carried) {
      in.outputs[i].type = stacked(in, result, 0, trips);
      continue;
    }
    in.outputs[i] = seen_from_outside(in, result);
    if (trips.range().min > 0 && result.has_shape()) continue;
    Facts last = std::exchange(in.outputs[i], facts_of(in.input(i + 2)));
    if (trips != 0) generalize(in.outputs[i], last, in.newest_old_symbol);
  }
}

/// Removes an axis, if the rank is known, and gives its size.
Expr remove_axis(Type& type, int64_t axis) {
  if (!type.shape) return Expr::unknown();
  const auto at = type.shape->begin() + normalize_axis(axis, std::ssize(*type.shape));
  Expr size = *at;
  type.shape->erase(at);
  return size;
}

void infer_scan(Inference& in) {
  ir::Graph& body = body_of(in, "body");
  // Its first form starts with the lengths of the sequences, and has a batch axis on everything.
  const bool batched = in.node.opset() < 9;
  const size_t first = batched ? 1 : 0;
  const int64_t count = std::ssize(in.node.inputs()) - static_cast<int64_t>(first);
  const int64_t scanned = in.attributes.integer("num_scan_inputs", 0);
  if (scanned < 1 || scanned > count) fail("num_scan_inputs is wrong");
  if (body.outputs().size() < in.node.outputs().size()) fail("its body has too few outputs");
  const size_t states = count - scanned;
  const auto axis_of = [&](std::string_view attribute, size_t index) {
    const Ints axes = in.attributes.integers(attribute);
    return index - states < axes.size() ? axes[index - states] : 0;
  };

  std::vector<Facts> inputs;
  Expr batch = Expr::unknown();
  Expr length = Expr::unknown();
  for (size_t i = 0; i < static_cast<size_t>(count); ++i) {
    Type type = in.input(first + i).type;
    if (batched) batch = same_size(remove_axis(type, 0), batch);
    if (i >= states) length = same_size(remove_axis(type, axis_of("scan_input_axes", i)), length);
    inputs.push_back({std::move(type)});
  }
  // A state keeps its shape by definition.
  enter(in, body, inputs);
  for (size_t i = 0; i < in.node.outputs().size(); ++i) {
    Type& type = in.outputs[i].type;
    type = i < states ? inputs[i].type
                      : stacked(in, *body.outputs()[i], axis_of("scan_output_axes", i), length);
    if (batched && type.shape) type.shape->insert(type.shape->begin(), batch);
  }
}

void infer_sequence_map(Inference& in) {
  ir::Graph& body = body_of(in, "body");
  std::vector<Facts> inputs;
  for (size_t i = 0; i < in.node.inputs().size(); ++i) {
    const ir::Value& input = in.input(i);
    inputs.push_back(input.type.kind == Type::Kind::Tensor ? facts_of(input)
                                                           : Facts{one_element(input.type)});
  }
  enter(in, body, inputs);
  for (size_t i = 0; i < std::min(in.outputs.size(), body.outputs().size()); ++i) {
    in.outputs[i].type =
        container_of(Type::Kind::Sequence, seen_from_outside(in, body.outputs()[i]->type));
  }
}

/// Gives the nodes of a function's body the attributes of a call. False if one is a graph.
bool bind_attributes(Trial& trial, const ir::Function& function, const ir::Attributes& given) {
  for (ir::Node* node : ir::all_nodes(*function.body)) {
    ir::Attributes bound;
    bool refers = false;
    for (const ir::Attribute& attribute : node->attributes) {
      const auto name = referenced_attribute(attribute);
      refers |= name.has_value();
      const ir::Attribute* source = &attribute;
      if (name) source = given.has(*name) ? given.find(*name) : function.defaults.find(*name);
      if (source == nullptr) continue;
      if (name && std::holds_alternative<ir::Graph*>(source->value)) return false;
      bound.set(attribute.name, source->value);
    }
    if (refers) trial.replace_attributes(*node, std::move(bound));
  }
  return true;
}

}  // namespace

void infer_call(Inference& in, const ir::Function& function) {
  if (!may_try(in.walk)) return;
  std::vector<Facts> inputs;
  for (const ir::Value* input : in.node.inputs()) {
    inputs.push_back(input != nullptr ? facts_of(*input) : Facts{});
  }
  Trial trial(*function.body, in.walk);
  if (!bind_attributes(trial, function, ir::Attributes(in.attributes))) return;
  std::vector<Facts> outputs = trial.run(inputs);
  outputs.resize(in.outputs.size());
  in.outputs = std::move(outputs);
}

void add_control_flow_rules(Rules& rules) {
  rules.add({Op::If}, infer_if);
  rules.add({Op::Loop}, infer_loop);
  rules.add({Op::Scan}, infer_scan);
  rules.add({Op::SequenceMap}, infer_sequence_map);
}

}  // namespace onnxsmith::ops
