// Runs the cases that `rule_case.h` describes. RULES=text picks those whose place or rule has it.
#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <random>

#include "base/error.h"
#include "emit/legalize.h"
#include "io/onnx.h"
#include "ops/infer.h"
#include "ops/schema.h"
#include "opt/pipeline.h"
#include "opt/rule_case.h"
#include "run/session.h"
#include "verify/compare.h"

namespace onnxsmith::testing {
namespace {

using rewrite::Rule;

/// Ends a rewriting in which rules undo each other.
constexpr size_t kStepLimit = 1000;
constexpr double kConstantTolerance = 1e-5;
/// An exact rule may still lead ONNX Runtime to a kernel that sums in another order.
constexpr verify::Tolerance kExactTolerance = {.rtol = 1e-6, .atol = 0};

bool same_constant(const Tensor& a, const Tensor& b) {
  if (a == b) return true;
  if (a.dtype() != b.dtype() || a.dims() != b.dims() || !is_float(a.dtype())) return false;
  const std::vector<double> left = a.to_doubles(), right = b.to_doubles();
  return std::equal(left.begin(), left.end(), right.begin(), [](double x, double y) {
    return x == y || std::abs(x - y) <= kConstantTolerance * std::min(std::abs(x), std::abs(y));
  });
}

bool same_value(const ir::Value* a, const ir::Value* b);

bool same_values(const ir::Values& a, const ir::Values& b) {
  // Optional ones that are left out at the end need not be listed.
  for (size_t i = 0; i < std::max(a.size(), b.size()); ++i) {
    if (!same_value(i < a.size() ? a[i] : nullptr, i < b.size() ? b[i] : nullptr)) return false;
  }
  return true;
}

bool same_graph(const ir::Graph& a, const ir::Graph& b) {
  return a.size() == b.size() && same_values(a.outputs(), b.outputs());
}

bool same_attributes(const ir::Attributes& a, const ir::Attributes& b) {
  const auto is_in_b = [&](const ir::Attribute& attribute) {
    if (const auto* graph = std::get_if<ir::Graph*>(&attribute.value)) {
      const auto* other = b.get<ir::Graph*>(attribute.name);
      return other != nullptr && same_graph(**graph, **other);
    }
    if (const auto* real = std::get_if<float>(&attribute.value)) {
      const auto* other = b.get<float>(attribute.name);
      if (other && std::abs(*real - *other) <= kConstantTolerance * std::abs(*real)) return true;
    }
    const ir::Attribute* other = b.find(attribute.name);
    return other != nullptr && other->value == attribute.value;
  };
  return a.end() - a.begin() == b.end() - b.begin() && std::all_of(a.begin(), a.end(), is_in_b);
}

bool same_node(const ir::Node& a, const ir::Node& b) {
  if (a.type_name() != b.type_name() || !same_attributes(a.attributes, b.attributes)) return false;
  if (same_values(a.inputs(), b.inputs())) return true;
  return ops::is_commutative(a.op()) &&
         std::is_permutation(a.inputs().begin(), a.inputs().end(), b.inputs().begin(),
                             b.inputs().end(), same_value);
}

ptrdiff_t input_position(const ir::Value* value) {
  const ir::Values& inputs = value->graph()->inputs();
  return std::find(inputs.begin(), inputs.end(), value) - inputs.begin();
}

/// Names do not count, except those of inputs that stand in different places.
bool same_value(const ir::Value* a, const ir::Value* b) {
  if (a == nullptr || b == nullptr) return a == b;
  if (a->constant() || b->constant()) {
    return a->constant() && b->constant() && same_constant(*a->constant(), *b->constant());
  }
  if (a->producer() || b->producer()) {
    return a->producer() && b->producer() && a->index() == b->index() &&
           same_node(*a->producer(), *b->producer());
  }
  const bool in_subgraphs = a->graph()->owner != nullptr && b->graph()->owner != nullptr;
  return a->name == b->name || (in_subgraphs && input_position(a) == input_position(b));
}

/// Gives each dimension's name the next size of each series.
std::vector<Sizes> default_sizes(const ir::Model& model) {
  constexpr std::array<std::array<int64_t, 5>, 5> kSeries = {
      {{1, 1, 1, 1, 1}, {2, 3, 5, 4, 6}, {12, 8, 6, 7, 9}, {0, 2, 3, 4, 5}, {3, 0, 1, 0, 2}}};
  std::vector<Sizes> all;
  for (const auto& series : kSeries) {
    Sizes sizes;
    for (const ir::Value* input : model.graph().inputs()) {
      for (const sym::Expr& dim : input->type.shape.value_or(ir::Shape{})) {
        if (dim.is_constant()) continue;
        sizes.emplace(sym::to_string(dim), series[sizes.size() % series.size()]);
      }
    }
    if (std::find(all.begin(), all.end(), sizes) == all.end()) all.push_back(sizes);
  }
  return all;
}

std::vector<NamedTensor> make_inputs(const ir::Model& model, const RuleCase& test,
                                     const Sizes& sizes) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): runs must repeat
  std::vector<NamedTensor> inputs;
  for (const ir::Value* input : model.graph().inputs()) {
    Ints dims;
    for (const sym::Expr& dim : input->type.shape.value_or(ir::Shape{2, 3})) {
      dims.push_back(dim.is_constant() ? *dim.constant() : sizes.at(sym::to_string(dim)));
    }
    const DType dtype = input->dtype();
    const int lowest_integer = dtype == DType::Bool || is_unsigned(dtype) ? 0 : -2;
    const auto given = test.inputs.find(input->name);
    std::vector<double> values(element_count(dims));
    for (size_t i = 0; i < values.size(); ++i) {
      if (given != test.inputs.end()) {
        values[i] = given->second[i % given->second.size()];
      } else if (is_float(dtype)) {
        values[i] = std::normal_distribution<double>(0, 2)(random);
      } else {
        values[i] = std::uniform_int_distribution<int>(lowest_integer, 1)(random);
      }
    }
    inputs.push_back({input->name, Tensor::from_doubles(dtype, dims, values)});
  }
  return inputs;
}

std::optional<std::vector<NamedTensor>> try_run(const run::Session& session,
                                                std::span<const NamedTensor> inputs) {
  try {
    return session.run(inputs);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::unique_ptr<ir::Model> load(const std::string& text) {
  auto model = io::parse_text(text);
  ops::infer(*model);
  return model;
}

void check_same_results(const RuleCase& test, ir::Model& rewritten,
                        const verify::Tolerance& tolerance) {
  if (!test.runnable) return;
  const auto original = load(test.before);
  const run::SessionOptions options = {.optimize = false, .threads = 1};
  const run::Session before(*original, options), after(rewritten, options);
  int64_t compared = 0;
  for (const Sizes& sizes : test.sizes.empty() ? default_sizes(*original) : test.sizes) {
    const auto inputs = make_inputs(*original, test, sizes);
    // A graph need not run at every default size, but it must at those that its case names.
    const auto expected = test.sizes.empty() ? try_run(before, inputs) : before.run(inputs);
    if (!expected) continue;
    // Empty axes may make the rewritten graph fail, but never give another result.
    const bool may_fail =
        test.sizes.empty() && std::any_of(sizes.begin(), sizes.end(),
                                          [](const auto& entry) { return entry.second == 0; });
    const auto actual = may_fail ? try_run(after, inputs) : after.run(inputs);
    if (!actual) continue;
    const verify::Comparison comparison = verify::compare(*expected, *actual, tolerance);
    CHECK_MESSAGE(comparison.matches, comparison.difference);
    compared += comparison.compared;
  }
  CHECK_MESSAGE(compared > 0, "the original gave no finite result at any size");
}

Rule find_rule(const std::string& name, const std::string& provider) {
  static const std::vector<Rule> known = opt::known_rules();
  const std::vector<Rule> fusions = opt::find_target("onnxruntime", provider).rules;
  for (const auto* rules : {&fusions, &known}) {
    const auto found = std::ranges::find(*rules, name, &Rule::name);
    if (found != rules->end()) return *found;
  }
  fail("there is no rule {}", quote(name));
}

bool fired(const rewrite::Journal& journal, const std::string& rule) {
  return std::any_of(journal.steps.begin(), journal.steps.end(),
                     [&](const rewrite::Step& step) { return step.site.rule == rule; });
}

std::vector<std::string> refusals(const rewrite::Journal& journal, const std::string& rule) {
  std::vector<std::string> reasons;
  for (const rewrite::Refusal& refusal : journal.refusals) {
    if (refusal.rule == rule) reasons.push_back(refusal.reason);
  }
  return reasons;
}

void check_settled(const rewrite::Journal& journal) {
  if (journal.steps.size() < kStepLimit) return;
  fail("the rules do not settle: {} follows {}", journal.steps.back().site.rule,
       journal.steps[kStepLimit - 2].site.rule);
}

void check_left_alone(const RuleCase& test, const rewrite::Journal& journal) {
  CHECK_FALSE(fired(journal, test.rules.front()));
  if (!test.refusal) return;
  const std::vector<std::string> reasons = refusals(journal, test.rules.front());
  CHECK_MESSAGE(std::count(reasons.begin(), reasons.end(), *test.refusal) > 0,
                formatted("it refused with [{}]", join(reasons, "; ")));
}

void check_named_rules(const RuleCase& test) {
  std::vector<Rule> rules;
  for (const std::string& name : test.rules) rules.push_back(find_rule(name, test.provider));
  const auto model = load(test.before);
  rewrite::Journal journal = {.step_limit = kStepLimit, .keep_refusals = true};
  rewrite::run(*model, rules, journal);
  check_settled(journal);
  if (!test.after) return check_left_alone(test, journal);

  if (!fired(journal, test.rules.front())) {
    fail("the rule did not fire; it refused with [{}]",
         join(refusals(journal, test.rules.front()), "; "));
  }
  const auto legal = model->clone();
  emit::legalize(*legal);
  const ir::Model& actual = test.after->find("Composite") != std::string::npos ? *model : *legal;
  CHECK_MESSAGE(same_graph(actual.graph(), io::parse_text(*test.after)->graph()), "it became\n",
                io::print_text(*legal));

  const bool exact = std::all_of(rules.begin(), rules.end(), [](const Rule& rule) {
    return rule.exactness == rewrite::Exactness::Exact;
  });
  check_same_results(test, *legal, exact ? kExactTolerance : verify::Tolerance{});
}

void check_all_rules(const RuleCase& test) {
  const auto model = load(test.before);
  rewrite::Journal first = {.step_limit = kStepLimit};
  opt::optimize(*model, opt::all_rules(), first);
  check_settled(first);
  check_same_results(test, *model, {});

  const auto again = io::parse_model(Buffer::own(io::serialize_model(*model)));
  ops::infer(*again);
  rewrite::Journal second = {.step_limit = kStepLimit};
  opt::optimize(*again, opt::all_rules(), second);
  const auto once = io::parse_model(Buffer::own(io::serialize_model(*model)));
  const auto twice = io::parse_model(Buffer::own(io::serialize_model(*again)));
  CHECK_MESSAGE(same_graph(once->graph(), twice->graph()), "a second run turned\n",
                io::print_text(*once), "\ninto\n", io::print_text(*twice));
}

void for_each_chosen_case(void (*check)(const RuleCase&)) {
  const char* variable = std::getenv("RULES");
  const std::string filter = variable != nullptr ? variable : "";
  size_t chosen = 0;
  for (const RuleCase& test : read_rule_cases()) {
    const std::string title = formatted("{} {}", test.place, test.rules.front());
    if (title.find(filter) == std::string::npos) continue;
    ++chosen;
    INFO(title);
    try {
      check(test);
    } catch (const std::exception& error) {
      FAIL_CHECK(std::string(error.what()));
    }
  }
  CHECK(chosen > 0);
}

}  // namespace

TEST_CASE("rule cases") { for_each_chosen_case(check_named_rules); }

TEST_CASE("rule cases keep their results under all rules, and a second run changes nothing") {
  for_each_chosen_case(check_all_rules);
}

TEST_CASE("every rule has a case in which it fires") {
  const std::vector<RuleCase> cases = read_rule_cases();
  std::vector<Rule> rules = opt::all_rules();
  std::ranges::move(opt::find_target("onnxruntime").rules, std::back_inserter(rules));
  for (const Rule& rule : rules) {
    const auto fires = [&](const RuleCase& test) {
      return test.after && test.rules.front() == rule.name;
    };
    CHECK_MESSAGE(std::any_of(cases.begin(), cases.end(), fires), std::string(rule.name));
  }
}

}  // namespace onnxsmith::testing
