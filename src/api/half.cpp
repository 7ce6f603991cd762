#include "api/half.h"

#include <algorithm>
#include <deque>
#include <span>

#include "api/check.h"
#include "api/half_check.h"
#include "base/error.h"
#include "base/progress.h"
#include "opt/half/convert.h"
#include "opt/half/forms.h"
#include "opt/targets/flaw.h"

namespace onnxsmith::api {
namespace {

using opt::half::Plan;
using opt::half::Reason;

/// Each loads the model and runs it. This many find a few culprits among thousands of nodes.
constexpr size_t kMostTrials = 32;

struct Candidate {
  Plan plan;
  opt::half::Converted converted;
  HalfError error;
};

Candidate build(const ir::Model& model, Plan plan) {
  opt::half::Converted converted = opt::half::convert(model, plan);
  return {.plan = std::move(plan), .converted = std::move(converted)};
}

Plan plan_for(const opt::Target& target, const ir::Model& model, const opt::half::Ranges& ranges) {
  Plan plan = opt::half::make_plan(model, ranges);
  for (const ir::Node* node : ir::all_nodes(model.graph())) {
    if (target.table && plan.converts(*node) &&
        !opt::targets::computes_in(*target.table, *node, DType::Float16)) {
      plan.keep(node->id(), Reason::NoHalfForm);
    }
  }
  return opt::half::with_fewer_casts(model, std::move(plan));
}

/// Starts with all nodes of `failed` in float32, and converts ever shorter runs of neighbours,
/// wherever the result stays within tolerance.
Candidate search(const ir::Model& model, const Plan& failed, HalfCheck& check) {
  std::vector<size_t> order;
  Plan accepted = failed;
  for (const ir::Node* node : ir::all_nodes(model.graph())) {
    if (!failed.converts(*node)) continue;
    order.push_back(node->id());
    accepted.keep(node->id(), Reason::MeasuredError);
  }
  Progress progress("Finding what needs float32", kMostTrials);
  size_t trials = 0;
  const auto accepts = [&](std::span<const size_t> run) {
    Plan wider = accepted;
    for (const size_t node : run) {
      wider.kept.erase(node);
      wider.converted.insert(node);
    }
    ++trials;
    progress.advance();
    if (!check.compare(*opt::half::convert(model, wider).model).difference.empty()) return false;
    accepted = std::move(wider);
    return true;
  };

  std::deque<std::span<const size_t>> failing = {order};
  for (; !failing.empty() && trials + 2 <= kMostTrials; failing.pop_front()) {
    const std::span<const size_t> run = failing.front();
    if (run.size() < 2) continue;
    const auto first = run.first(run.size() / 2);
    const auto second = run.subspan(first.size());
    // If one half passes, the fault lies in the other.
    const bool second_passes = accepts(second);
    if (second_passes || !accepts(first)) failing.push_back(first);
    if (!second_passes) failing.push_back(second);
  }
  // Casts are saved only now, or a trial might not convert the very node that it is to try.
  Candidate best = build(model, opt::half::with_fewer_casts(model, accepted));
  best.error = check.compare(*best.converted.model);
  if (best.error.difference.empty()) return best;
  best = build(model, accepted);
  best.error = check.compare(*best.converted.model);
  return best;
}

std::string count_nodes(size_t count) {
  return formatted("{} node{}", count, count == 1 ? "" : "s");
}

void report_plan(const ir::Model& model, const Candidate& chosen, Result& result) {
  HalfPrecision& half = result.float16.emplace();
  half.converted = std::ssize(chosen.plan.converted);
  half.casts = chosen.converted.casts;
  std::map<Reason, size_t> counts;
  for (const ir::Node* node : ir::all_nodes(model.graph())) {
    const auto kept = chosen.plan.kept.find(node->id());
    if (kept == chosen.plan.kept.end()) continue;
    if (node->is(ir::Op::Cast) && kept->second == Reason::FewerCasts) continue;
    half.kept.push_back({ir::describe(*node), std::string(describe(kept->second))});
    ++counts[kept->second];
  }
  if (half.converted > 0) return;
  std::vector<std::string> reasons;
  for (const auto& [reason, count] : counts)
    reasons.push_back(formatted("{}: {}", describe(reason), count_nodes(count)));
  result.warnings.push_back(
      formatted("nothing was converted to float16 ({})",
                reasons.empty() ? "the model does not compute in float32" : join(reasons, "; ")));
}

void warn_of_unreached(const ir::Model& model, const Plan& plan, const opt::half::Ranges& ranges,
                       Result& result) {
  const auto is_measured = [&](const ir::Value* x) { return x != nullptr && ranges.of(*x); };
  const auto count = std::ranges::count_if(ir::all_nodes(model.graph()), [&](const ir::Node* node) {
    return plan.converts(*node) && opt::half::is_heavy(*node) &&
           std::ranges::none_of(node->outputs(), is_measured);
  });
  if (count == 0) return;
  result.warnings.push_back(
      formatted("no sample input reaches {} with multiply-adds, so neither their ranges nor their "
                "float16 error were measured. Give inputs that do (--inputs, inputs=)",
                count_nodes(count)));
}

/// The float32 model's own error against its source is far smaller, but counts where it is not.
void report_error(const HalfError& error, Result& result) {
  for (const auto& [name, share] : error.outputs) {
    result.output_errors[name] = std::max(result.output_errors[name], share);
    result.max_error = std::max(result.max_error.value_or(0), share);
  }
  for (const std::string& name : error.flipped) {
    result.warnings.push_back(formatted("float16 changes up to {:.2g}% of the elements of {}",
                                        100 * error.outputs.at(name), quote(name)));
  }
}

}  // namespace

std::unique_ptr<ir::Model> to_half(const ir::Model& model, const opt::Target& target, bool verify,
                                   const CheckOptions& options, Result& result) {
  if (target.table && !opt::targets::takes(target.table->types, DType::Float16)) {
    unsupported("the target {} has no float16. Leave out --fp16 (fp16=True)", quote(target.name));
  }
  HalfCheck check(model, options);
  std::string failure = check.failure();
  opt::half::Ranges ranges;
  try {
    if (failure.empty()) ranges = check.measure_ranges();
  } catch (const Error& error) {
    failure = formatted("does not run with probes: {}", error.what());
  }
  Candidate chosen = build(model, plan_for(target, model, ranges));
  if (failure.empty()) {
    warn_of_unreached(model, chosen.plan, ranges, result);
  } else {
    result.warnings.push_back(
        "float16 was chosen by operators and weights alone, so other values may overflow: the "
        "float32 model " +
        failure);
  }

  if (verify && check.failure().empty()) {
    chosen.error = check.compare(*chosen.converted.model);
    if (const std::string difference = chosen.error.difference; !difference.empty()) {
      const size_t planned = chosen.plan.converted.size();
      chosen = search(model, chosen.plan, check);
      if (!chosen.error.difference.empty())
        throw Mismatch("the model differs from itself from run to run: " + chosen.error.difference);
      result.warnings.push_back(
          formatted("{} of {} stayed in float32 for the measured error: with all in float16, {}. A "
                    "larger --rtol (rtol=) converts more",
                    planned - chosen.plan.converted.size(), count_nodes(planned), difference));
    }
    report_error(chosen.error, result);
  } else if (verify && result.verified) {
    result.verified.reset();
    result.max_error.reset();
    result.output_errors.clear();
    note_unverified("the float16 model could not be compared with the float32 one", options,
                    result);
  }
  report_plan(model, chosen, result);
  return std::move(chosen.converted.model);
}

}  // namespace onnxsmith::api
