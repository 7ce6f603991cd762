#include "opt/pipeline.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "emit/legalize.h"
#include "ops/infer.h"
#include "opt/algebra/rules.h"
#include "opt/arithmetic/rules.h"
#include "opt/attention/rules.h"
#include "opt/layout/rules.h"
#include "opt/quantized/rules.h"
#include "opt/structure/rules.h"

namespace onnxsmith::opt {
namespace {

void drop_unused_initializers(ir::Graph& main) {
  const auto drop = [](ir::Graph& graph) {
    std::erase_if(graph.initializers, [](const ir::Value* value) {
      return value->constant() != nullptr || (value->unused() && !value->default_value);
    });
  };
  drop(main);
  for (const ir::Node* node : ir::all_nodes(main)) {
    for (ir::Graph* subgraph : node->subgraphs()) drop(*subgraph);
  }
}

void drop_uncalled_functions(ir::Model& model) {
  if (model.functions.empty()) return;
  std::unordered_set<const ir::Graph*> called;
  for (std::vector<const ir::Graph*> pending = {&model.graph()}; !pending.empty();) {
    const ir::Graph* graph = pending.back();
    pending.pop_back();
    for (const ir::Node* node : ir::all_nodes(*graph)) {
      const ir::Function* function = ir::find_function(*node);
      if (function != nullptr && called.insert(function->body).second) {
        pending.push_back(function->body);
      }
    }
  }
  std::erase_if(model.functions,
                [&](const ir::Function& function) { return !called.contains(function.body); });
}

/// Says whether a rule fired.
bool run_rules(ir::Model& model, std::span<const rewrite::Rule> rules, rewrite::Journal& journal) {
  const size_t steps_before = journal.steps.size();
  if (!rules.empty()) rewrite::run(model, rules, journal);
  return journal.steps.size() > steps_before;
}

void run_early_then_late(ir::Model& model, std::span<const rewrite::Rule> rules,
                         rewrite::Journal& journal) {
  std::vector<rewrite::Rule> early, late;
  for (const rewrite::Rule& rule : rules) (rule.late ? late : early).push_back(rule);
  run_rules(model, early, journal);
  if (run_rules(model, late, journal)) run_rules(model, rules, journal);
}

/// Inference during rewriting keeps what it once made up or could not know, even where a fresh
/// start would now find more. Without this, a second `optimize` would.
void settle_with_fresh_types(ir::Model& model, std::span<const rewrite::Rule> simplifying,
                             std::span<const rewrite::Rule> fusing, rewrite::Journal& journal) {
  constexpr int kMostRounds = 4;
  // An exporter may know more about the outputs than inference finds.
  std::vector<ir::Type> output_types;
  for (const ir::Value* output : model.graph().outputs()) output_types.push_back(output->type);
  for (int round = 0; round < kMostRounds; ++round) {
    ops::infer(model);
    if (run_rules(model, simplifying, journal) && round + 1 < kMostRounds) continue;
    if (!run_rules(model, fusing, journal)) break;
    emit::legalize(model);
    run_rules(model, simplifying, journal);
  }
  for (size_t i = 0; i < output_types.size(); ++i) {
    ir::Value* output = model.graph().outputs()[i];
    if (output->producer() != nullptr) output->type = output_types[i];
  }
}

std::vector<rewrite::Rule> of_phase(std::span<const rewrite::Rule> rules, rewrite::Phase phase) {
  std::vector<rewrite::Rule> chosen;
  for (const rewrite::Rule& rule : rules) {
    if (rule.phase == phase) chosen.push_back(rule);
  }
  return chosen;
}

}  // namespace

const std::vector<rewrite::Rule>& all_rules() {
  static const auto rules = [] {
    std::vector<rewrite::Rule> all;
    add_structure_rules(all);
    add_quantized_rules(all);
    add_layout_rules(all);
    add_algebra_rules(all);
    add_arithmetic_rules(all);
    add_attention_rules(all);
    return all;
  }();
  return rules;
}

std::vector<rewrite::Rule> known_rules() {
  std::vector<rewrite::Rule> rules = all_rules();
  std::ranges::move(rules_of_targets(), std::back_inserter(rules));
  return rules;
}

std::vector<rewrite::Rule> rules_for(const Target& target, std::span<const std::string> skipped) {
  std::vector<std::string> names;
  if (!skipped.empty()) {
    for (const rewrite::Rule& rule : known_rules()) names.emplace_back(rule.name);
  }
  for (const std::string& name : skipped) {
    if (std::ranges::find(names, name) == names.end()) {
      fail("there is no rule {}.{} `onnxsmith optimize --list-rules` lists them", quote(name),
           suggest(name, names));
    }
  }
  std::vector<rewrite::Rule> rules = target.rules;
  for (const rewrite::Rule& rule : all_rules()) {
    if (std::ranges::count(target.without, rule.name) == 0) rules.push_back(rule);
  }
  std::erase_if(
      rules, [&](const rewrite::Rule& rule) { return std::ranges::count(skipped, rule.name) > 0; });
  return rules;
}

std::vector<rewrite::Rule> rules_required_by(const Target& target) {
  return of_phase(target.rules, rewrite::Phase::Target);
}

void optimize(ir::Model& model, std::span<const rewrite::Rule> rules, rewrite::Journal& journal) {
  if (rules.empty()) {
    emit::legalize(model);
    return;
  }
  const std::vector<rewrite::Rule> simplifying = of_phase(rules, rewrite::Phase::Simplify);
  run_early_then_late(model, simplifying, journal);
  const std::vector<rewrite::Rule> fusing = of_phase(rules, rewrite::Phase::Fuse);
  if (run_rules(model, fusing, journal)) run_rules(model, simplifying, journal);
  const size_t nodes_before = model.node_count();
  emit::legalize(model);
  if (model.node_count() != nodes_before) run_rules(model, simplifying, journal);
  if (!journal.steps.empty()) settle_with_fresh_types(model, simplifying, fusing, journal);
  if (run_rules(model, of_phase(rules, rewrite::Phase::Target), journal)) emit::legalize(model);
  drop_unused_initializers(model.graph());
  drop_uncalled_functions(model);
}

}  // namespace onnxsmith::opt
