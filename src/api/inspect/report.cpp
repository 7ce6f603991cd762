#include "api/report.h"

#include <algorithm>

#include "api/inspect/parts.h"
#include "base/text.h"

namespace onnxsmith::api {
namespace {

constexpr size_t kMostBars = 30;

ReportBars largest_first(ReportBars chart) {
  std::erase_if(chart.bars, [](const auto& bar) { return bar.second == 0; });
  std::ranges::stable_sort(chart.bars, std::greater(), &std::pair<std::string, double>::second);
  chart.bars.resize(std::min(chart.bars.size(), kMostBars));
  return chart;
}

void add(Report& report, ReportTable table) {
  if (!table.rows.empty()) report.sections.emplace_back(std::move(table));
}

void add(Report& report, ReportBars chart) {
  chart = largest_first(std::move(chart));
  if (!chart.bars.empty()) report.sections.emplace_back(std::move(chart));
}

void add_modules(Report& report, const std::vector<ModuleCost>& modules) {
  ReportTable table{"Modules", {"module", "nodes", "parameters", "bytes", "multiply-adds"}};
  ReportBars work{"Modules with the most multiply-adds", "million"};
  for (size_t i = 0; i < modules.size(); ++i) {
    const ModuleCost& module = modules[i];
    table.rows.push_back(
        {module.name, module.nodes, module.parameters, module.bytes, module.multiply_adds});
    const bool is_innermost = i + 1 == modules.size() || modules[i + 1].depth <= module.depth;
    if (is_innermost)
      work.bars.emplace_back(module.name, static_cast<double>(module.multiply_adds) / 1e6);
  }
  add(report, std::move(work));
  add(report, std::move(table));
}

void add_overview(Report& report, const Overview& model) {
  report.facts = {{"Nodes", std::to_string(model.summary.nodes)},
                  {"Parameters", std::to_string(model.summary.parameters)},
                  {"Size", human_bytes(model.summary.bytes)},
                  {"Multiply-adds", std::to_string(model.multiply_adds)}};
  for (const auto& [axis, size] : model.sizes)
    report.facts.emplace_back("Counted at " + axis, std::to_string(size));

  ReportTable misfits{"What the target would not take", {"node", "reason"}};
  for (const auto& [node, reason] : model.misfits.value_or(std::vector<TargetMisfit>()))
    misfits.rows.push_back({node.empty() ? "the model" : node, reason});
  add(report, std::move(misfits));

  add(report, port_table(model.inputs, model.outputs));

  ReportTable about{"Versions and metadata", {"key", "value"}};
  about.rows.push_back({"IR version", std::to_string(model.ir_version)});
  for (const auto& [domain, version] : model.opsets)
    about.rows.push_back({"opset " + domain, std::to_string(version)});
  if (!model.producer.empty()) about.rows.push_back({"producer", model.producer});
  if (!model.doc_string.empty()) about.rows.push_back({"doc string", model.doc_string});
  for (const auto& [key, value] : model.metadata) about.rows.push_back({key, value});
  add(report, std::move(about));

  ReportBars operators{"Most frequent operators", "nodes"};
  for (const auto& [type, count] : model.summary.operators)
    operators.bars.emplace_back(type, static_cast<double>(count));
  add(report, std::move(operators));
  add_modules(report, model.modules);
}

}  // namespace

ReportTable port_table(const std::vector<Port>& inputs, const std::vector<Port>& outputs) {
  ReportTable table{"Inputs and outputs", {"end", "name", "type"}};
  for (const Port& port : inputs) table.rows.push_back({"input", port.name, port.type});
  for (const Port& port : outputs) table.rows.push_back({"output", port.name, port.type});
  return table;
}

void write_inspection_report(const std::string& path, const InspectResult& result,
                             const ir::Model& model) {
  const Overview& shown = result.other ? *result.other : result.model;
  Report report{.title = shown.path.empty() ? "Model" : shown.path,
                .warnings = result.warnings,
                .model = &model};
  if (result.other && !result.model.path.empty()) report.title += ", against " + result.model.path;
  ReportTable differences{"Differences", {"kind", "name", "first", "second"}};
  for (const auto& [kind, name, first, second] : result.differences)
    differences.rows.push_back({kind, name, first.value_or("-"), second.value_or("-")});
  add(report, std::move(differences));
  add_overview(report, shown);
  write_report(path, report);
}

}  // namespace onnxsmith::api
