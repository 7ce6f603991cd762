// Rules that are written in Python, and the running of rules on a workspace.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <memory>

#include "api/surgery/applying.h"
#include "base/error.h"
#include "bindings/gil.h"
#include "bindings/graph.h"
#include "bindings/text.h"
#include "bindings/workspace.h"
#include "opt/pipeline.h"

namespace onnxsmith::bindings {
namespace {

struct PythonRule {
  PythonRule() = default;
  PythonRule(const PythonRule&) = delete;
  PythonRule& operator=(const PythonRule&) = delete;
  ~PythonRule() {
    const nb::gil_scoped_acquire lock;
    call.reset();
  }

  std::string name;
  std::vector<surgery::Operator> roots;
  /// From a workspace and a node's id to None, the reason of a refusal, or ids for the outputs.
  nb::object call;
};

rewrite::Outcome call_rule(const PythonRule& rule, emit::Builder& builder, ir::Node& node) {
  const auto fits = [&](const surgery::Operator& op) { return op.is_that_of(node); };
  // Composites are no operators of ONNX, and a rule meets their expansion later.
  if (rule.roots.empty() ? ir::is_composite(node.op()) : std::ranges::none_of(rule.roots, fits))
    return rewrite::no_match();

  const nb::gil_scoped_acquire lock;
  const Loan loan(builder);
  const nb::object result = rule.call(loan.object(), node.id());
  if (result.is_none()) return rewrite::no_match();
  if (nb::isinstance<nb::str>(result)) fail("{}", nb::cast<Text>(result).bytes);
  ir::Values values;
  for (const auto id : nb::cast<std::vector<std::optional<size_t>>>(result)) {
    ir::Value* value = id ? &loan.workspace().value(*id) : nullptr;
    // The driver replaces one after the other, so they cannot trade places.
    if (value != nullptr && value->producer() == &node && value->index() != values.size())
      return rewrite::refuse("one output of the node would replace another");
    values.push_back(value);
  }
  values.resize(node.outputs().size());
  return rewrite::replace(node, values);
}

rewrite::Rule to_rule(nb::handle item) {
  const nb::object native =
      nb::module_::import_("onnxsmith.graph._rules").attr("native_rule")(item);
  const auto [name, roots, exact, call] =
      nb::cast<std::tuple<Text, std::vector<Text>, bool, nb::object>>(native);
  const auto state = std::make_shared<PythonRule>();
  state->name = name.bytes;
  state->call = call;
  rewrite::Rule rule = {
      .name = state->name,
      .exactness = exact ? rewrite::Exactness::Exact : rewrite::Exactness::Rounding,
      .apply = [state](emit::Builder& b, ir::Node& node) { return call_rule(*state, b, node); }};
  for (const Text& root : roots) {
    const ir::Op op = state->roots.emplace_back(surgery::parse_operator(root.bytes)).op;
    if (std::ranges::count(rule.roots, op) == 0) rule.roots.push_back(op);
  }
  return rule;
}

/// Steps are counted and undone by their rule's name.
void check_name(const rewrite::Rule& rule, std::span<const rewrite::Rule> others) {
  if (std::ranges::count(others, rule.name, &rewrite::Rule::name) > 0)
    fail("there is already a rule {}. Give this one another name", quote(rule.name));
}

/// Rewrites the model whole or not at all.
rewrite::Journal run_rules(Workspace& workspace, std::span<const rewrite::Rule> rules) {
  surgery::Editor& editor = workspace.editor();
  std::unique_ptr<ir::Model> clone = editor.inferred_copy();
  struct Guard {
    bool& busy;
    ~Guard() { busy = false; }
  } const guard{workspace.busy = true};
  rewrite::Journal journal = run_unlocked([&] { return surgery::apply_rules(*clone, rules); });
  editor.adopt(std::move(clone));
  return journal;
}

using Report = std::pair<std::vector<Text>, std::vector<std::pair<size_t, Text>>>;

/// Gives the rule of each step, and the refusals by node.
Report apply(Workspace& self, const nb::list& items, const std::optional<std::vector<size_t>>& at) {
  std::vector<rewrite::Rule> rules;
  for (const nb::handle item : items) {
    rewrite::Rule rule = nb::isinstance<nb::str>(item)
                             ? surgery::find_rule(nb::cast<Text>(item).bytes)
                             : to_rule(item);
    check_name(rule, rules);
    rules.push_back(at ? surgery::only_at(std::move(rule), *at) : std::move(rule));
  }
  const rewrite::Journal journal = run_rules(self, rules);
  Report report;
  for (const rewrite::Step& step : journal.steps)
    report.first.push_back({std::string(step.site.rule)});
  for (const rewrite::Refusal& refusal : journal.refusals)
    report.second.emplace_back(refusal.node, Text{refusal.reason});
  return report;
}

}  // namespace

std::vector<rewrite::Rule> to_rules(nb::handle rules) {
  std::vector<rewrite::Rule> converted;
  for (const nb::handle item : rules) {
    rewrite::Rule rule = to_rule(item);
    check_name(rule, converted);
    check_name(rule, opt::known_rules());
    converted.push_back(std::move(rule));
  }
  return converted;
}

void bind_rules(nb::class_<Workspace>& type) {
  using namespace nb::literals;
  type.def("apply", apply, "rules"_a, "at"_a.none());
}

}  // namespace onnxsmith::bindings
