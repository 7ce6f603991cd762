#include <cmath>
#include <string_view>

#include "api/json_fields.h"
#include "api/report.h"
#include "api/report/graph.h"
#include "base/error.h"
#include "base/files.h"

namespace onnxsmith::api {
namespace {

/// cmake/ReportPage.cmake makes it from the folder `page`.
const char* const kPage =
#include "report_page.inc"
    ;
constexpr std::string_view kDataMark = "{{data}}";

template <typename T>
Json encode_cell(const T& value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (!std::isfinite(value)) return formatted("{}", value);
  }
  return value;
}

Json encode_section(const ReportTable& table) {
  Json rows = Json::array();
  for (const auto& cells : table.rows) {
    Json& row = rows.emplace_back(Json::array());
    for (const ReportTable::Cell& cell : cells)
      row.push_back(std::visit([](const auto& value) { return encode_cell(value); }, cell));
  }
  return {{"title", table.title}, {"columns", table.columns}, {"rows", std::move(rows)}};
}

Json encode_section(const ReportBars& chart) {
  Json bars = Json::array();
  for (const auto& [label, value] : chart.bars)
    bars.push_back(Json::array({label, encode_cell(value)}));
  return {{"title", chart.title}, {"unit", chart.unit}, {"bars", std::move(bars)}};
}

Json encode_report(const Report& report) {
  Json json = {{"title", report.title}, {"faults", report.faults}, {"warnings", report.warnings}};
  Json& facts = json["facts"] = Json::array();
  for (const auto& [label, value] : report.facts) facts.push_back(Json::array({label, value}));
  Json& sections = json["sections"] = Json::array();
  for (const auto& section : report.sections)
    sections.push_back(std::visit([](const auto& part) { return encode_section(part); }, section));
  if (report.model != nullptr) json["graph"] = encode_graph(*report.model, report.marked_tensor);
  return json;
}

}  // namespace

Report begin_report(std::string title, const Result& result) {
  Report report{.title = std::move(title), .warnings = result.warnings};
  if (result.verified)
    report.facts.emplace_back("Result", *result.verified ? "verified" : "differs");
  if (result.max_error)
    report.facts.emplace_back("Largest error", formatted("{:.2g}", *result.max_error));
  ReportTable errors{.title = "Error per output",
                     .columns = {"output", "share of its largest magnitude"}};
  for (const auto& [output, error] : result.output_errors) errors.rows.push_back({output, error});
  report.sections.emplace_back(std::move(errors));
  return report;
}

void check_report_path(const std::string& path) {
  // A forgotten word after the flag must not cost a model.
  if (!path.ends_with(".html") && !path.ends_with(".htm"))
    fail("a report is a page, so its name must end in .html, but it is {}", quote(path));
  check_writable(path);
}

void write_report(const std::string& path, const Report& report) {
  check_report_path(path);
  const std::string_view page = kPage;
  const size_t mark = page.find(kDataMark);
  std::string text(page.substr(0, mark));
  // Without a "<", nothing in the data can end its element.
  for (const char letter : dump(encode_report(report))) {
    if (letter == '<') {
      text += "\\u003c";
    } else {
      text += letter;
    }
  }
  text += page.substr(mark + kDataMark.size());
  OutputFile file(path);
  file.write_at(0, std::as_bytes(std::span(text)));
  file.commit();
}

}  // namespace onnxsmith::api
