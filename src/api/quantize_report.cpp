// A result of `quantize` as text, JSON and HTML.
#include <algorithm>

#include "api/json_fields.h"
#include "api/quantize.h"
#include "api/report.h"
#include "base/text.h"

namespace onnxsmith::api {

std::vector<std::vector<std::string>> summary_rows(const QuantizeResult& result) {
  const auto times = [](double before, double after, const char* less, const char* more) {
    if (!(before > 0 && after > 0)) return std::string();
    return before >= after ? formatted("{:.2f}x {}", before / after, less)
                           : formatted("{:.2f}x {}", after / before, more);
  };
  const auto in_float = std::ranges::count(result.layers, "float", &QuantizedLayer::form);
  return {{"size", human_bytes(result.before.bytes), human_bytes(result.after.bytes),
           times(result.before.bytes, result.after.bytes, "smaller", "larger")},
          {"latency", formatted("{:.3f} ms", result.latency_before_ms),
           formatted("{:.3f} ms", result.latency_after_ms),
           times(result.latency_before_ms, result.latency_after_ms, "faster", "slower")},
          {"layers in float", std::to_string(result.layers.size()), std::to_string(in_float), ""}};
}

std::string describe_error(const QuantizeResult& result) {
  const int64_t count = result.held_out_samples;
  const std::string samples = count > 0
                                  ? formatted("{} held-out sample{}", count, count == 1 ? "" : "s")
                                  : "the calibration sample";
  return formatted("error {:.3g} of {:g} allowed, on {}", result.max_error.value_or(0),
                   result.budget, samples);
}

void write_report(const std::string& path, const QuantizeResult& result, const ir::Model& model) {
  constexpr size_t kMostBars = 30;
  Report report = begin_report("Quantization", result);
  report.model = &model;
  report.facts.emplace_back("Budget", describe_error(result));
  if (!result.ranges.empty()) report.facts.emplace_back("Ranges", result.ranges);

  ReportTable figures{.title = "Size and latency", .columns = {"", "Before", "After", "Change"}};
  for (const auto& row : summary_rows(result)) figures.rows.emplace_back(row.begin(), row.end());
  ReportBars worst{.title = "The error that each layer causes alone, worst first"};
  ReportTable ranking{.title = "Layers",
                      .columns = {"Layer", "Operator", "Error alone", "Share of cost (%)", "Form"}};
  for (const auto& [name, type, error, share, form] : result.layers) {
    if (error && worst.bars.size() < kMostBars)
      worst.bars.emplace_back(formatted("{} ({})", name, form), *error);
    const ReportTable::Cell alone = error ? ReportTable::Cell(*error) : "not tried";
    ranking.rows.push_back({name, type, alone, 100 * share, form});
  }
  report.sections.emplace_back(std::move(figures));
  if (!worst.bars.empty()) report.sections.emplace_back(std::move(worst));
  report.sections.emplace_back(std::move(ranking));
  write_report(path, report);
}

std::string to_json(const QuantizeResult& result) {
  Json json = encode(result);
  json["quantized"] = result.quantized;
  json["budget"] = result.budget;
  json["error_bound"] = result.error_bound;
  json["ranges"] = or_null(result.ranges);
  json["calibration_samples"] = result.calibration_samples;
  json["held_out_samples"] = result.held_out_samples;
  json["before"] = encode(result.before);
  json["after"] = encode(result.after);
  json["latency_before_ms"] = result.latency_before_ms;
  json["latency_after_ms"] = result.latency_after_ms;
  json["layers"] = Json::array();
  for (const auto& [name, type, error, share, form] : result.layers) {
    json["layers"].push_back({{"name", name},
                              {"type", type},
                              {"error", or_null(error)},
                              {"share", share},
                              {"form", form}});
  }
  return dump(json);
}

}  // namespace onnxsmith::api
