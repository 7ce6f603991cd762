#include "api/export_ranking.h"

#include <algorithm>
#include <span>
#include <vector>

#include "base/error.h"
#include "ops/infer.h"
#include "ops/views.h"

namespace onnxsmith::api {
namespace {

using ir::Op;

struct Ranking {
  std::string variable;
  ir::Value* indices = nullptr;
};

bool ranks_floats(const ir::Value& value) {
  const ir::Node* node = value.producer();
  if (node == nullptr || node->removed() || node->graph().owner != nullptr) return false;
  return (node->is(Op::ArgMax) || node->is(Op::ArgMin) ||
          (node->is(Op::TopK) && value.index() == 1)) &&
         is_float(node->input(0)->dtype());
}

std::vector<Ranking> find_rankings(const aten::Lowered& lowered, const ir::Model& model) {
  std::vector<Ranking> rankings;
  for (const aten::Probe& probe : lowered.probes) {
    if (probe.value >= model.value_count()) continue;
    ir::Value* value = model.value(probe.value).current();
    // The lowering of argmax looks for NaN beside it.
    const ir::Node* choice = value->producer(Op::Where);
    if (choice != nullptr && choice->input(2)->producer(Op::TopK) == nullptr)
      value = choice->input(2);
    if (ranks_floats(*value) && std::ranges::count(rankings, value, &Ranking::indices) == 0)
      rankings.push_back({probe.variable, value});
  }
  return rankings;
}

/// The scores that `indices` pick along an axis, in the indices' order.
std::vector<double> picked(const Tensor& scores, int64_t axis, const Ints& indices) {
  const std::vector<double> all = scores.to_doubles();
  const std::span dims(scores.dims());
  const int64_t outer = element_count(dims.first(axis));
  const int64_t inner = element_count(dims.subspan(axis + 1));
  std::vector<double> result;
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    const int64_t row = i / (std::ssize(indices) / outer);
    if (indices[i] < 0 || indices[i] >= dims[axis]) fail("an index is out of range");
    result.push_back(all[(row * dims[axis] + indices[i]) * inner + i % inner]);
  }
  return result;
}

/// How many indices differ; nothing if one does for a better reason than rounding.
std::optional<int64_t> count_near_ties(const ir::Node& node, const Tensor& scores,
                                       const Tensor& ours, const Tensor& theirs,
                                       const verify::Tolerance& tolerance) {
  if (ours.dims() != theirs.dims()) return std::nullopt;
  const bool sorts = node.is(Op::TopK);
  const int64_t axis =
      ops::normalize_axis(node.attributes.integer("axis", sorts ? -1 : 0), scores.rank());
  const Ints our_indices = ours.to_ints();
  const Ints their_indices = theirs.to_ints();
  const std::vector<double> our_picks = picked(scores, axis, our_indices);
  const std::vector<double> their_picks = picked(scores, axis, their_indices);
  const auto as_tensor = [&](const std::vector<double>& picks) {
    return Tensor::from_doubles(scores.dtype(), ours.dims(), picks);
  };
  if (!verify::compare({"", as_tensor(their_picks)}, as_tensor(our_picks), tolerance).matches)
    return std::nullopt;
  int64_t count = 0;
  for (size_t i = 0; i < our_indices.size(); ++i) {
    // Among equals, argmax promises the first. `topk` promises nothing.
    if (!sorts && our_picks[i] == their_picks[i] && our_indices[i] > their_indices[i])
      return std::nullopt;
    count += our_indices[i] != their_indices[i] ? 1 : 0;
  }
  return count;
}

}  // namespace

std::optional<RankingCheck> compare_with_same_ranking(const aten::Lowered& lowered,
                                                      const ir::Model& candidate, Oracle& oracle,
                                                      size_t trial, const verify::Sample& sample,
                                                      const verify::SubjectOptions& options,
                                                      const verify::Tolerance& tolerance) try {
  const auto model = candidate.clone();
  std::vector<Ranking> rankings = find_rankings(lowered, *model);
  if (rankings.empty()) return std::nullopt;
  std::vector<std::string> variables;
  for (const Ranking& ranking : rankings) variables.push_back(ranking.variable);
  const auto theirs = oracle.trace(trial, variables);
  std::erase_if(rankings,
                [&](const Ranking& ranking) { return !theirs.contains(ranking.variable); });

  ir::Graph& graph = model->graph();
  const size_t first_probe = graph.outputs().size();
  for (const auto& [variable, indices] : rankings) {
    indices->replace_with(model->new_constant(theirs.at(variable)));
    graph.add_output(indices->producer()->input(0), {.name = "scores:" + variable});
    graph.add_output(indices, {.name = "indices:" + variable});
  }
  ops::infer(*model);
  const std::vector<NamedTensor> actual = verify::Subject(*model, options).run(sample);
  if (actual.size() != graph.outputs().size()) return std::nullopt;

  RankingCheck result = {.comparison = verify::compare(
                             sample.outputs, std::span(actual).first(first_probe), tolerance)};
  for (size_t i = 0; i < rankings.size(); ++i) {
    const ir::Node& node = *rankings[i].indices->producer();
    const auto ties = count_near_ties(node, actual[first_probe + 2 * i].tensor,
                                      actual[first_probe + 2 * i + 1].tensor,
                                      theirs.at(rankings[i].variable), tolerance);
    if (!ties) return std::nullopt;
    if (*ties == 0 || !result.summary.empty()) continue;
    result.summary = formatted(
        "{} of the indices of {} differ from PyTorch's, between scores that are equal but for "
        "rounding. Given PyTorch's indices, the results match",
        *ties, describe(node));
  }
  return result.comparison.matches && !result.summary.empty() ? std::optional(result)
                                                              : std::nullopt;
} catch (const Error&) {
  return std::nullopt;  // The difference stands.
}

}  // namespace onnxsmith::api
