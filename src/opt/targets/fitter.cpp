#include "opt/targets/fitter.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "ops/arguments.h"
#include "ops/schema.h"
#include "opt/layout/rules.h"
#include "opt/structure/constant_recipes.h"
#include "opt/structure/rules.h"
#include "opt/targets/flaw.h"
#include "opt/targets/forms.h"
#include "rewrite/memo.h"
#include "run/session.h"

namespace onnxsmith::opt::targets {
namespace {

using Kind = Flaw::Kind;

/// How many recipes may build on each other. The shallowest solution is taken.
constexpr std::array kDepths = {1, 2, 3, 6};
/// A model with this many nodes that fail in one way will be refused, so the search may stop.
constexpr int kMostFailures = 64;
constexpr int64_t kLargestFolded = 1 << 14;

/// A kind of rewrite, which is one rule.
struct Remedy {
  std::string_view name, summary;
  Exactness exactness = Exactness::Rounding;
  std::function<std::vector<Recipe>(const Node&, const Flaw&)> recipes;
};

/// An equal Identity may exist, and be an output of the graph. The one after it is not.
Value* passed_on(Builder& b, Value* value) {
  do {
    value = b.op(Op::Identity, {value});
  } while (value->is_graph_output());
  return value;
}

Written break_chain(const Draft& d) {
  Values inputs = d.node.inputs();
  for (Value*& input : inputs) {
    if (find_misread_chain(d.table, d.node, input) != nullptr) input = passed_on(d.b, input);
  }
  return d.b.copy(d.node, inputs);
}

std::vector<Recipe> compositions(const Node& node, const Flaw& flaw) {
  static const Recipes all = [] {
    Recipes recipes;
    for (const auto add : {add_pointwise_recipes, add_layer_recipes, add_layout_recipes,
                           add_window_recipes, add_resize_recipes})
      add(recipes);
    return recipes;
  }();
  std::vector<Recipe> recipes = all.find(node.op());
  const bool may_stay =
      flaw.kind == Kind::Argument || flaw.kind == Kind::Form || node.is(Op::Resize);
  std::ranges::move(borrowed_recipes(node, may_stay), std::back_inserter(recipes));
  return recipes;
}

auto for_flaws_of(Kind kind, const std::vector<Recipe>& recipes) {
  return [=](const Node&, const Flaw& flaw) {
    return flaw.kind == kind ? recipes : std::vector<Recipe>();
  };
}

const std::vector<Remedy>& remedies() {
  static const std::vector<Remedy> all = [] {
    std::vector<Remedy> list;
    for (const Form& form : forms()) {
      if (form.remedy == nullptr) continue;
      list.push_back(
          {form.rule, form.summary, Exactness::Rounding, [&form](const Node&, const Flaw& flaw) {
             return std::vector<Recipe>(flaw.form == &form ? 1 : 0, form.remedy);
           }});
    }
    list.push_back({"break_chain",
                    "Operators that the target would fuse wrongly -> with an Identity between",
                    Exactness::Exact, for_flaws_of(Kind::Chain, {break_chain})});
    list.push_back({"change_rank", "An operator -> the same, between Reshapes to a rank that fits",
                    Exactness::Rounding, for_flaws_of(Kind::Rank, {lower_rank, raise_rank})});
    list.push_back({"widen_type", "An operator -> the same, in a type that holds all its values",
                    Exactness::Rounding, for_flaws_of(Kind::Type, {widen_type})});
    list.push_back({"narrow_type", "An operator of 64 bits -> of 32, for a target without those",
                    Exactness::Approximate, for_flaws_of(Kind::Type, {narrow_type})});
    list.push_back({"compose_operator", "An operator -> its formula in those that the target has",
                    Exactness::Rounding, compositions});
    list.push_back({"compute_in_float", "An operator of integers -> the same, in float32",
                    Exactness::Approximate, for_flaws_of(Kind::Type, {compute_in_float})});
    return list;
  }();
  return all;
}

bool is_unread(const Value* value) { return value == nullptr || value->unused(); }

/// The outputs of a node that reads only constants, unless they are large and it may stay.
Values fold(Builder& b, const Node& node, bool at_any_size) {
  if (const auto tensor = ops::constant_value(node)) return {b.constant(*tensor)};
  if (node.is(Op::CastLike) && node.input(1)->dtype() != DType::Unknown)
    return {Array(b, node.input(0)).to(node.input(1)->dtype()).value()};
  if (!ops::is_deterministic(node) || node.is(Op::DequantizeLinear)) return {};
  std::vector<Tensor> inputs;
  int64_t limit = kLargestFolded;
  for (const Value* input : node.inputs()) {
    if (input != nullptr && input->constant() == nullptr) return {};
    limit = std::max(limit, inputs.emplace_back(input ? *input->constant() : Tensor()).size());
  }
  if (!at_any_size && ops::static_size(node.output()).value_or(INT64_MAX) > limit) return {};
  auto results = structure::fold_by_recipe(node, inputs);
  if (!results) results = run::evaluate(node);
  Values constants;
  for (const Tensor& result : results.value_or(std::vector<Tensor>()))
    constants.push_back(b.constant(result));
  return constants;
}

/// What most recipes depend on.
std::string outline(const Node& node) {
  std::string text(node.type_name());
  for (const Value* input : node.inputs()) {
    if (input != nullptr)
      text += (input->constant() != nullptr ? " constant " : " ") + to_string(input->type);
  }
  return text;
}

/// Looks for recipes that, one upon the other, leave only nodes that fit.
class Search {
 public:
  Search(const Table& table, ir::Model& model) : table_(table), model_(model) {}

  std::vector<std::string> assumptions;
  /// Whether a greater depth might have found more.
  bool was_cut_short = false;

  /// Leaves no new node behind if it fails.
  Values attempt(const Remedy& remedy, Node& node, const Flaw& flaw, int depth) {
    open_.emplace_back(&node, flaw.reason);
    Values results;
    for (const Recipe& recipe : remedy.recipes(node, flaw)) {
      const size_t first = model_.node_count();
      const size_t assumed = assumptions.size();
      try {
        Builder b(node);
        results = recipe({table_, node, b, assumptions}).values;
        if (covers(node, results) && settle(first, results, depth - 1)) break;
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the recipe does not apply.
      }
      results.clear();
      remove_unread(first, {});
      assumptions.resize(assumed);
    }
    open_.pop_back();
    return results;
  }

 private:
  /// The builder may hand out a node that is being replaced, as one equal to what was asked for.
  bool is_open(const Value* value) const {
    return value != nullptr && std::ranges::any_of(open_, [&](const auto& entry) {
             return entry.first == value->producer();
           });
  }

  bool covers(const Node& node, Values& results) const {
    if (results.empty()) return false;
    results.resize(node.outputs().size());
    for (size_t i = 0; i < results.size(); ++i) {
      if (is_open(results[i]) || (results[i] == nullptr && !is_unread(node.output(i))))
        return false;
    }
    return true;
  }

  void remove_unread(size_t first, const Values& kept) {
    const auto is_dead = [&](Value* value) {
      return value == nullptr || (value->unused() && std::ranges::count(kept, value) == 0);
    };
    for (bool removed = true; removed;) {
      removed = false;
      for (size_t id = model_.node_count(); id-- > first;) {
        Node& node = model_.node(id);
        if (node.removed() || !std::ranges::all_of(node.outputs(), is_dead)) continue;
        node.graph().remove(node);
        removed = true;
      }
    }
  }

  /// Fits the nodes from `first` on, and keeps `results` up to date.
  bool settle(size_t first, Values& results, int depth) {
    remove_unread(first, results);
    const size_t end = model_.node_count();
    for (size_t id = first; id < end; ++id) {
      Node& node = model_.node(id);
      if (node.removed()) continue;
      if (std::ranges::any_of(node.inputs(), [&](const Value* x) { return is_open(x); }))
        return false;
      const auto flaw = find_flaw(table_, node);
      Builder b(node);
      Values better = fold(b, node, flaw.has_value());
      if (better.empty() && (!flaw || cancels_later(node, *flaw))) continue;
      if (better.empty()) better = fit(node, *flaw, depth);
      if (better.empty()) return false;
      for (Value* output : node.outputs()) {
        Value* other = output != nullptr ? better.at(output->index()) : nullptr;
        if (other == nullptr) continue;
        if (other->producer() != nullptr && other->producer()->id() >= end && output->has_shape())
          other->type = output->type;
        output->replace_with(other);
        std::ranges::replace(results, output, other);
      }
      node.graph().remove(node);
    }
    remove_unread(first, results);
    return true;
  }

  /// A step from or to a rank or a type that does not fit meets its inverse, once the neighbours
  /// are rewritten too.
  bool cancels_later(const Node& node, const Flaw& flaw) const {
    if (node.is(Op::Cast)) return flaw.kind == Kind::Type;
    return node.is(Op::Reshape) &&
           (flaw.kind == Kind::Rank ||
            (flaw.kind == Kind::Type && !takes(table_.types, node.output()->dtype()) &&
             open_.back().first->is(Op::Reshape)));
  }

  Values fit(Node& node, const Flaw& flaw, int depth) {
    const auto repeats = [&](const auto& entry) {
      return entry.first->is(node.op()) && entry.second == flaw.reason;
    };
    if (std::ranges::any_of(open_, repeats)) return {};
    was_cut_short |= depth == 0;
    const std::string likeness = formatted("{} {} {}", depth, flaw.reason, outline(node));
    if (depth == 0 || hopeless_.contains(likeness)) return {};
    for (const Remedy& remedy : remedies()) {
      if (Values results = attempt(remedy, node, flaw, depth); !results.empty()) return results;
    }
    hopeless_.insert(likeness);
    return {};
  }

  const Table& table_;
  ir::Model& model_;
  /// The nodes that are being replaced, each with its flaw.
  std::vector<std::pair<const Node*, std::string>> open_;
  std::set<std::string> hopeless_;
};

using Failures = std::map<std::tuple<const Remedy*, Op, std::string>, int>;

Outcome apply(const Remedy& remedy, const Table& table, Assumptions& assumptions, Node& node) {
  if (node.is(Op::Other) || !node.subgraphs().empty()) return no_match();
  const auto flaw = find_flaw(table, node);
  if (!flaw || remedy.recipes(node, *flaw).empty()) return no_match();
  int& failures = rewrite::Memo::get<Failures>()[{&remedy, node.op(), flaw->reason}];
  Search search(table, node.graph().model());
  for (size_t i = 0; i < kDepths.size() && (i == 0 || failures < kMostFailures); ++i) {
    const Values results = search.attempt(remedy, node, *flaw, kDepths.at(i));
    if (results.empty() && !std::exchange(search.was_cut_short, false)) break;
    if (results.empty()) continue;
    assumptions.insert(search.assumptions.begin(), search.assumptions.end());
    failures = 0;
    return replace(node, results);
  }
  ++failures;
  return refuse("the target takes none of its other forms");
}

/// A flaw may move on to the node that replaces its own, but no new one may come.
Outcome apply_within(const Table& table, const rewrite::Rule& rule, Builder& b, Node& node) {
  const size_t first = b.model().node_count();
  Outcome outcome = rule.apply(b, node);
  for (const rewrite::Replacement& change : outcome.patch) {
    const auto closes_chain = [&](const ir::Use& use) {
      return find_misread_chain(table, *use.node, change.to) != nullptr &&
             find_misread_chain(table, *use.node, change.from) == nullptr;
    };
    if (node.is(Op::Identity) && std::ranges::any_of(change.from->uses(), closes_chain))
      return no_match();
  }
  if (outcome.patch.empty() || node.is(Op::Other) || !node.subgraphs().empty()) return outcome;
  const bool was_flawed = find_flaw(table, node).has_value();
  for (size_t id = first; id < b.model().node_count(); ++id) {
    const Node& made = b.model().node(id);
    if (!was_flawed && !made.removed() && find_flaw(table, made)) return no_match();
  }
  return outcome;
}

}  // namespace

Rules fitting_rules(const std::shared_ptr<const Table>& table,
                    const std::shared_ptr<Assumptions>& assumptions) {
  Rules rules;
  for (const Remedy& remedy : remedies()) {
    rules.push_back(
        {.name = remedy.name,
         .summary = remedy.summary,
         .exactness = remedy.exactness,
         .apply = [=, &remedy](Builder&,
                               Node& node) { return apply(remedy, *table, *assumptions, node); },
         .phase = rewrite::Phase::Target});
  }
  return rules;
}

Rules tidying_rules(const std::shared_ptr<const Table>& table) {
  constexpr std::array<std::string_view, 6> kLayoutRules = {
      "remove_noop_reshape",   "merge_reshapes",    "merge_transposes",
      "remove_noop_transpose", "remove_noop_slice", "remove_noop_expand"};
  Rules rules;
  add_layout_rules(rules);
  std::erase_if(rules, [&](const rewrite::Rule& rule) {
    return std::ranges::count(kLayoutRules, rule.name) == 0;
  });
  add_structure_rules(rules);
  for (rewrite::Rule& rule : rules) {
    rule.apply = [table, common = rule](Builder& b, Node& node) {
      return apply_within(*table, common, b, node);
    };
    rule.phase = rewrite::Phase::Target;
  }
  return rules;
}

}  // namespace onnxsmith::opt::targets
