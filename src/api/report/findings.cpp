#include "api/report/findings.h"

#include <algorithm>
#include <filesystem>

#include "api/counts.h"
#include "api/profile.h"
#include "base/error.h"

namespace onnxsmith::api {
namespace {

ReportTable operator_table(const Summary& before, const Summary& after, const std::string& first,
                           const std::string& second) {
  ReportTable table{.title = "Operators", .columns = {"operator", first, second, "change"}};
  for (const auto& [type, count] : side_by_side(before.operators, after.operators))
    table.rows.push_back({type, count.first, count.second, count.second - count.first});
  return table;
}

ReportTable rule_table(const std::map<std::string, int64_t>& applied) {
  const std::vector<RuleInfo> known = list_rules();
  ReportTable table{.title = "Rewrites", .columns = {"rule", "applied", "what it does"}};
  for (const auto& [name, count] : most_frequent_first(applied)) {
    const auto rule = std::ranges::find(known, name, &RuleInfo::name);
    table.rows.push_back({name, count, std::string(rule != known.end() ? rule->summary : "")});
  }
  return table;
}

ReportTable omission_table(std::string title, const std::vector<Omission>& omissions) {
  ReportTable table{.title = std::move(title), .columns = {"rule", "node", "reason"}};
  for (const auto& [rule, node, reason] : omissions) table.rows.push_back({rule, node, reason});
  return table;
}

ReportTable kept_table(const HalfPrecision& half) {
  ReportTable table{.title = "Kept in float32", .columns = {"node", "reason"}};
  for (const auto& [node, reason] : half.kept) table.rows.push_back({node, reason});
  return table;
}

}  // namespace

void record_rules(const verify::Optimized& optimized, OptimizeResult& result) {
  for (const rewrite::Step& step : optimized.journal.steps)
    ++result.rules[std::string(step.site.rule)];
  for (const auto& [rule, node, message] : optimized.undone)
    result.undone.push_back({rule, node, message});
  for (const rewrite::Refusal& refusal : optimized.journal.refusals) {
    const ir::Node& node = optimized.model->node(refusal.node);
    if (!node.removed())
      result.refusals.push_back({std::string(refusal.rule), ir::describe(node), refusal.reason});
  }
}

Report rewrite_report(std::string title, const OptimizeResult& result, const ir::Model& model,
                      const RunOptions& inputs) {
  const auto& [before, after] = std::tie(result.before, result.after);
  Report report = begin_report(std::move(title), result);
  if (!result.verified) report.facts.emplace_back("Result", "not verified");
  report.facts.emplace_back("Nodes", formatted("{} → {}", before.nodes, after.nodes));
  const std::string size_before = before.bytes > 0 ? human_bytes(before.bytes) + " → " : "";
  report.facts.emplace_back("Size", size_before + human_bytes(after.bytes));
  report.facts.emplace_back("Opset", formatted("{}", model.opset()));
  report.sections.emplace_back(operator_table(before, after, "before", "after"));
  report.sections.emplace_back(rule_table(result.rules));
  report.sections.emplace_back(omission_table("Rewrites that were undone", result.undone));
  report.sections.emplace_back(omission_table("Near matches", result.refusals));
  if (result.float16) report.sections.emplace_back(kept_table(*result.float16));
  report.model = &model;
  // Who turns verification off may have a model that cannot be run here, or is too large to.
  if (result.verified != true) return report;
  try {
    add_profile(report, profile(model, inputs));
  } catch (const Error& error) {
    report.warnings.push_back(formatted("there is no profile: {}", error.what()));
  }
  return report;
}

Report verify_report(const VerifyResult& result, const ir::Model& reference,
                     const ir::Model& model) {
  Report report = begin_report("Verification of " + file_name(result.path), result);
  if (!result.verified) report.facts.emplace_back("Result", "not verified");
  if (!result.difference.empty())
    report.faults.push_back("The results differ: " + result.difference);
  if (!result.first_tensor.empty()) {
    report.faults.push_back(formatted("It starts at tensor {}, from {}:\n{}",
                                      quote(result.first_tensor), result.first_node,
                                      result.first_difference));
  }
  if (&reference != &model) {
    report.sections.emplace_back(
        operator_table(summarize(reference, 0), summarize(model, 0), "reference", "other"));
  }
  report.model = &model;
  report.marked_tensor = result.first_tensor;
  return report;
}

std::string file_name(const std::string& path) {
  return path.empty() ? "a model" : std::filesystem::path(path).filename().string();
}

}  // namespace onnxsmith::api
