#include "opt/opset/convert.h"

#include <algorithm>
#include <array>

#include "base/progress.h"
#include "emit/legalize.h"
#include "ops/forms.h"
#include "ops/schema.h"
#include "opt/opset/move.h"
#include "opt/structure/inliner.h"
#include "opt/structure/rules.h"
#include "rewrite/driver.h"

namespace onnxsmith::opt {
namespace {

using ir::Op;

/// Before it, operators broadcast in another way.
constexpr int kOldestOpset = 7;
/// ONNX defines some operators by others that it defines in turn.
constexpr int kMostRoundsOfDefinitions = 6;
constexpr size_t kMostObstaclesNamed = 5;

struct Obstacle {
  size_t node = 0;
  std::string message;
};

struct Attempt {
  std::unique_ptr<ir::Model> model;
  std::vector<Obstacle> obstacles;
  bool needs_filled_inputs = false;
};

void set_opset(ir::Graph& root, int opset) {
  root.opset = opset;
  for (const ir::Node* node : ir::all_nodes(root)) {
    for (ir::Graph* subgraph : node->subgraphs()) subgraph->opset = opset;
  }
}

/// A function's types are its callers', so its body can only stay as it is.
void carry_functions(ir::Model& model, int opset, std::vector<Obstacle>& obstacles) {
  const std::vector<ir::Node*> nodes = ir::all_nodes(model.graph());
  const auto call = std::ranges::find_if(
      nodes, [](const ir::Node* node) { return ir::find_function(*node) != nullptr; });
  if (call == nodes.end()) model.functions.clear();
  for (const ir::Function& function : model.functions) {
    const auto changes = [&](const ir::Node* node) {
      return !node->is(Op::Other) &&
             ops::since_version(node->op(), node->opset()) != ops::since_version(node->op(), opset);
    };
    if (std::ranges::any_of(ir::all_nodes(*function.body), changes)) {
      obstacles.push_back(
          {(*call)->id(), formatted("the function {} was not inlined", quote(function.name))});
    }
    set_opset(*function.body, opset);
  }
}

/// The writer gives such an output an Identity, which took only tensors at first.
void check_forwarded_outputs(const ir::Graph& graph, std::vector<Obstacle>& obstacles) {
  constexpr int kFirstWithSequenceIdentity = 14;
  constexpr int kFirstWithOptionalIdentity = 16;
  for (size_t i = 0; i < graph.ports().size(); ++i) {
    const ir::Value& value = *graph.outputs()[i];
    const std::string& name = graph.ports()[i].name;
    const bool is_own =
        value.graph() == &graph && (value.producer() != nullptr || value.name == name);
    const int first = value.type.kind == ir::Type::Kind::Sequence   ? kFirstWithSequenceIdentity
                      : value.type.kind == ir::Type::Kind::Optional ? kFirstWithOptionalIdentity
                                                                    : 0;
    if (!is_own && graph.opset < first) {
      obstacles.push_back(
          {graph.end().id(), formatted("the output {}: Identity cannot pass on a {}", quote(name),
                                       to_string(value.type))});
    }
  }
}

/// The builder writes for opsets from 10 on, and checks only the type of an operator's data.
void check_new_nodes(const ir::Model& model, size_t first, Op replaced) {
  for (size_t id = first; id < model.node_count(); ++id) {
    const ir::Node& made = model.node(id);
    if (made.removed() || made.is(Op::Return) || ir::is_composite(made.op())) continue;
    const std::string violation = ops::find_violation(made);
    if (violation.empty()) continue;
    if (made.is(replaced)) unsupported("{}", violation);
    unsupported("writing it out takes {}, but {}", made.type_name(), violation);
  }
}

/// Nodes keep their ids in the copy, so an obstacle names a node of `source`.
Attempt move_nodes(const ir::Model& source, int opset) {
  Attempt attempt = {.model = source.clone()};
  ir::Graph& graph = attempt.model->graph();
  carry_functions(*attempt.model, opset, attempt.obstacles);
  set_opset(graph, opset);
  check_forwarded_outputs(graph, attempt.obstacles);
  for (ir::Node* node : ir::all_nodes(graph)) {
    check_interrupt();
    for (const ir::Graph* subgraph : node->subgraphs())
      check_forwarded_outputs(*subgraph, attempt.obstacles);
    const size_t first_new = attempt.model->node_count();
    const std::string description = describe(*node);
    try {
      attempt.needs_filled_inputs |= opset::move_node(*node, source.opset());
      check_new_nodes(*attempt.model, first_new, node->op());
    } catch (const Error& error) {
      attempt.obstacles.push_back({node->id(), formatted("{}: {}", description, error.what())});
    }
  }
  if (!attempt.obstacles.empty()) return attempt;
  try {
    const size_t first_new = attempt.model->node_count();
    emit::legalize(*attempt.model);
    check_new_nodes(*attempt.model, first_new, Op::Other);
    ir::remove_dead_nodes(graph);
  } catch (const Unsupported& error) {
    attempt.obstacles.push_back({source.graph().end().id(), error.what()});
  }
  return attempt;
}

Attempt try_opset(const ir::Model& model, int opset, std::span<const rewrite::Rule> rules) {
  const auto source = model.clone();
  for (int round = 0;; ++round) {
    rewrite::Journal journal;
    rewrite::run(*source, rules, journal);
    Attempt attempt = move_nodes(*source, opset);
    bool inlined = false;
    for (const Obstacle& obstacle : attempt.obstacles) {
      inlined |= round < kMostRoundsOfDefinitions &&
                 structure::inline_definition(source->node(obstacle.node));
    }
    if (!inlined) return attempt;
  }
}

std::vector<rewrite::Rule> preparing_rules(std::span<const rewrite::Rule> allowed) {
  std::vector<rewrite::Rule> rules;
  add_structure_rules(rules);
  std::erase_if(rules, [&](const rewrite::Rule& rule) {
    return rule.exactness != rewrite::Exactness::Exact ||
           std::ranges::count(allowed, rule.name, &rewrite::Rule::name) == 0;
  });
  return rules;
}

int64_t lowest_ir_version(const ir::Model& model) {
  // Each of these is the first data type of an IR version, from 9 on.
  constexpr std::array kFirstTypes = {DType::Float8E4M3FN, DType::UInt4, DType::Float4E2M1,
                                      DType::Float8E8M0,   DType::UInt2, DType::Float6E2M3};
  constexpr int64_t kWithSparseTensors = 6;
  constexpr int64_t kWithFunctions = 8;
  constexpr int64_t kWithAttributeDefaults = 9;
  constexpr int64_t kWithOverloads = 10;
  int64_t version = ops::lowest_ir_version(model.opset());
  const auto needs = [&](int64_t at_least) { version = std::max(version, at_least); };
  for (size_t id = 0; id < model.value_count(); ++id) {
    const ir::Value& value = model.value(id);
    if (value.unused() && (value.constant() != nullptr || value.producer() != nullptr)) continue;
    const auto newer =
        std::ranges::count_if(kFirstTypes, [&](DType first) { return value.dtype() >= first; });
    if (newer > 0) needs(kWithFunctions + newer);
    if (!value.sparse_initializer.empty()) needs(kWithSparseTensors);
    if (value.type.kind == ir::Type::Kind::Optional) needs(kWithFunctions);
  }
  for (const ir::Function& function : model.functions) {
    needs(!function.overload.empty()   ? kWithOverloads
          : !function.defaults.empty() ? kWithAttributeDefaults
                                       : kWithFunctions);
  }
  return version;
}

[[noreturn]] void refuse(const ir::Model& model, int opset, std::span<const rewrite::Rule> rules,
                         const std::vector<Obstacle>& obstacles) {
  std::string list;
  for (size_t i = 0; i < std::min(obstacles.size(), kMostObstaclesNamed); ++i)
    list += "\n  " + obstacles[i].message;
  if (obstacles.size() > kMostObstaclesNamed)
    list += formatted("\n  and {} more", obstacles.size() - kMostObstaclesNamed);
  const int step = opset < model.opset() ? 1 : -1;
  int nearest = opset + step;
  while (nearest != model.opset() && !try_opset(model, nearest, rules).obstacles.empty())
    nearest += step;
  unsupported("the model has no exact form in opset {}:{}\nThe {} opset that works is {}", opset,
              list, step > 0 ? "lowest" : "highest", nearest);
}

}  // namespace

std::unique_ptr<ir::Model> convert_opset(const ir::Model& model, int opset,
                                         std::span<const rewrite::Rule> rules,
                                         std::vector<std::string>& warnings) {
  if (opset < kOldestOpset || opset > ops::newest_opset()) {
    unsupported("cannot write opset {}. Choose one from {} to {}", opset, kOldestOpset,
                ops::newest_opset());
  }
  if (opset == model.opset()) return model.clone();
  const std::vector<rewrite::Rule> preparing = preparing_rules(rules);
  Attempt attempt = try_opset(model, opset, preparing);
  if (!attempt.obstacles.empty()) refuse(model, opset, preparing, attempt.obstacles);
  if (attempt.needs_filled_inputs) {
    warnings.push_back(
        formatted("in opset {} the model no longer takes inputs with an axis of size 0, which it "
                  "cannot reshape or wrap around",
                  opset));
  }
  if (model.opset() == 0) attempt.model->opset_imports.push_back({.version = opset});
  attempt.model->ir_version = lowest_ir_version(*attempt.model);
  return std::move(attempt.model);
}

}  // namespace onnxsmith::opt
