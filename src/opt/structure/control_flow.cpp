// Branches and loops whose course is known.
#include <algorithm>

#include "emit/layout.h"
#include "ops/infer.h"
#include "opt/structure/facts.h"
#include "opt/structure/inliner.h"

namespace onnxsmith::opt::structure {
namespace {

constexpr size_t kFirstCarriedInput = 2;

/// Null unless it is there and has at least this many outputs.
const ir::Graph* body_of(const Node& node, std::string_view name, size_t outputs) {
  ir::Graph* const* graph = node.attributes.get<ir::Graph*>(name);
  return graph != nullptr && (*graph)->outputs().size() >= outputs ? *graph : nullptr;
}

struct Branches {
  const ir::Graph* yes = nullptr;
  const ir::Graph* no = nullptr;
};

std::optional<Branches> branches_of(const Node& node) {
  const Branches branches = {body_of(node, "then_branch", node.outputs().size()),
                             body_of(node, "else_branch", node.outputs().size())};
  const bool whole = node.input(0) != nullptr && branches.yes != nullptr && branches.no != nullptr;
  return whole ? std::optional(branches) : std::nullopt;
}

std::optional<int64_t> known_integer(const Value* value) {
  if (value == nullptr || !value->contents || value->contents->size() != 1) return std::nullopt;
  return value->contents->front().constant();
}

bool is_read(const Value* output) { return output != nullptr && !output->unused(); }

Outcome forward_results(const Node& node, const Values& results) {
  Outcome outcome;
  for (Value* output : node.outputs()) {
    if (!is_read(output)) continue;
    Value* result = results.at(output->index());
    const bool is_fresh =
        result != nullptr && result->id() > output->id() && result->graph() == output->graph();
    if (!is_fresh && !may_be_forwarded(*output))
      return refuse("this opset's Identity takes only tensors");
    outcome.patch.push_back({output, result});
  }
  return outcome;
}

Outcome inline_known_branch(Builder& b, Node& node) {
  const auto condition = known_integer(node.input(0));
  const auto branches = branches_of(node);
  if (!condition || !branches) return no_match();
  const ir::Graph& taken = *(*condition != 0 ? branches->yes : branches->no);
  if (const auto obstacle = obstacle_to_copying(taken); !obstacle.empty()) return refuse(obstacle);
  return forward_results(node, Inliner(b).inline_body(taken, {}));
}

Outcome hoist_common_result(Builder& /*b*/, Node& node) {
  const auto branches = branches_of(node);
  if (!branches) return no_match();
  Outcome outcome;
  for (Value* output : node.outputs()) {
    if (!is_read(output) || !may_be_forwarded(*output)) continue;
    Value* yes = branches->yes->outputs()[output->index()];
    const Value* no = branches->no->outputs()[output->index()];
    const bool are_constants = yes->constant() != nullptr && no->constant() != nullptr;
    if (yes == no || (are_constants && *yes->constant() == *no->constant()))
      outcome.patch.push_back({output, yes});
  }
  return outcome;
}

Outcome trim_branches(Builder& b, Node& node) {
  auto branches = branches_of(node);
  if (!branches) return no_match();
  std::vector<size_t> read;
  for (const Value* output : node.outputs()) {
    if (is_read(output)) read.push_back(output->index());
  }
  Value* condition = node.input(0);
  const Node* negation = condition->producer(Op::Not);
  if (negation != nullptr) {
    condition = negation->input(0);
    std::swap(branches->yes, branches->no);
  } else if (read.size() == node.outputs().size()) {
    return no_match();
  }
  for (const ir::Graph* branch : {branches->yes, branches->no}) {
    if (const auto obstacle = obstacle_to_copying(*branch); !obstacle.empty())
      return refuse(obstacle);
  }
  Inliner inliner(b);
  const ir::Attributes attributes = {{"then_branch", inliner.copy_graph(*branches->yes, read)},
                                     {"else_branch", inliner.copy_graph(*branches->no, read)}};
  Node& trimmed = insert_like(node, node, {condition}, attributes, read.size());
  ops::infer(trimmed);
  Outcome outcome;
  for (size_t i = 0; i < read.size(); ++i)
    outcome.patch.push_back({node.output(read[i]), trimmed.output(i)});
  return outcome;
}

Values carried_inputs(const Node& loop) {
  const Values& inputs = loop.inputs();
  return {inputs.begin() + static_cast<ptrdiff_t>(std::min(kFirstCarriedInput, inputs.size())),
          inputs.end()};
}

Outcome remove_idle_loop(Builder& /*b*/, Node& node) {
  if (known_integer(node.input(0)).value_or(1) > 0 && known_integer(node.input(1)) != 0)
    return no_match();
  const Values results = carried_inputs(node);
  for (size_t i = results.size(); i < node.outputs().size(); ++i) {
    if (is_read(node.output(i)))
      return refuse("runtimes differ on the shape of an empty scan output");
  }
  return forward_results(node, results);
}

Outcome inline_single_iteration(Builder& b, Node& node) {
  const ir::Graph* body = body_of(node, "body", node.outputs().size() + 1);
  const bool starts = node.input(1) == nullptr || known_integer(node.input(1)) == 1;
  Values arguments = carried_inputs(node);
  const size_t carried = arguments.size();
  if (known_integer(node.input(0)) != 1 || !starts || body == nullptr ||
      body->inputs().size() != kFirstCarriedInput + carried) {
    return no_match();
  }
  if (const auto obstacle = obstacle_to_copying(*body); !obstacle.empty()) return refuse(obstacle);
  const auto counter = [&](size_t input, DType dtype, int64_t number) {
    const Ints dims = static_dims(*body->inputs()[input]).value_or(Ints{});
    return b.constant(Tensor::from_ints(dtype, dims, {&number, 1}));
  };
  arguments.insert(arguments.begin(), {counter(0, DType::Int64, 0), counter(1, DType::Bool, 1)});
  Values results = Inliner(b).inline_body(*body, arguments);
  results.erase(results.begin());
  for (size_t i = carried; i < node.outputs().size(); ++i) {
    if (is_read(node.output(i))) results[i] = emit::unsqueeze(b, results[i], {0});
  }
  return forward_results(node, results);
}

}  // namespace

void add_control_flow_rules(Rules& rules) {
  rules.push_back({"inline_known_branch",
                   "If(constant) -> the branch that it takes",
                   Exactness::Exact,
                   {Op::If},
                   inline_known_branch});
  rules.push_back({"hoist_common_result",
                   "A result that both branches of an If give -> that value",
                   Exactness::Exact,
                   {Op::If},
                   hoist_common_result});
  rules.push_back({"trim_branches",
                   "If -> If without unread results, and with swapped branches in place of a Not",
                   Exactness::Exact,
                   {Op::If},
                   trim_branches});
  rules.push_back({"remove_idle_loop",
                   "A Loop that never runs -> its initial values",
                   Exactness::Exact,
                   {Op::Loop},
                   remove_idle_loop});
  rules.push_back({"inline_single_iteration",
                   "A Loop that runs once -> its body",
                   Exactness::Exact,
                   {Op::Loop},
                   inline_single_iteration});
}

}  // namespace onnxsmith::opt::structure
