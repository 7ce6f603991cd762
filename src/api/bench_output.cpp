// A benchmark's result as text, as a page and as JSON.
#include <cmath>

#include "api/bench.h"
#include "api/json_fields.h"

namespace onnxsmith::api {
namespace {

/// With at least three digits that count.
std::string figure(double number, std::string_view unit) {
  const int decimals = number > 0 ? 2 - static_cast<int>(std::floor(std::log10(number))) : 0;
  return formatted("{:.{}f} {}", number, std::max(0, decimals), unit);
}

std::string label(const Timing& timing, std::string_view otherwise) {
  return timing.path.empty() ? std::string(otherwise) : timing.path;
}

Json encode(const Timing& timing) {
  return {{"path", or_null(timing.path)},
          {"mean_ms", timing.mean_ms},
          {"median_ms", timing.median_ms},
          {"p90_ms", timing.p90_ms},
          {"p99_ms", timing.p99_ms},
          {"min_ms", timing.min_ms},
          {"max_ms", timing.max_ms},
          {"throughput", timing.throughput},
          {"load_seconds", timing.load_seconds},
          {"peak_memory_bytes", timing.peak_memory_bytes}};
}

Json encode(std::span<const ProfileRow> rows) {
  Json list = Json::array();
  for (const ProfileRow& row : rows) {
    list.push_back({{"name", row.name},
                    {"milliseconds", row.milliseconds},
                    {"share", row.share},
                    {"calls", row.calls}});
  }
  return list;
}

}  // namespace

std::vector<std::vector<std::string>> timing_rows(const BenchResult& result) {
  std::vector<std::vector<std::string>> rows = {
      {""}, {"mean"}, {"median"}, {"p90"}, {"p99"}, {"throughput"}, {"load time"}, {"peak memory"}};
  const auto add_column = [&](const Timing& timing, std::string_view otherwise) {
    auto row = rows.begin();
    for (const std::string& cell :
         {label(timing, otherwise), figure(timing.mean_ms, "ms"), figure(timing.median_ms, "ms"),
          figure(timing.p90_ms, "ms"), figure(timing.p99_ms, "ms"),
          figure(timing.throughput, "runs/s"), figure(timing.load_seconds * 1000, "ms"),
          human_bytes(timing.peak_memory_bytes)}) {
      row++->push_back(cell);
    }
  };
  add_column(result.timing, "model");
  if (result.against) add_column(*result.against, "other");
  return rows;
}

std::string describe_ratio(const BenchResult& result) {
  const Ratio& ratio = *result.ratio;
  return formatted(
      "{} takes {:.3f} times as long as {} (middle half of the rounds: {:.3f} to {:.3f}){}",
      label(result.timing, "the model"), ratio.median, label(*result.against, "the other"),
      ratio.low, ratio.high, ratio.low <= 1 && 1 <= ratio.high ? ": no clear difference" : "");
}

void write_report(const std::string& path, const BenchResult& result, const ir::Model& model) {
  Report report = {.title = "Benchmark of " + label(result.timing, "a model"),
                   .facts = {{"Median", figure(result.timing.median_ms, "ms")},
                             {"Timed runs", std::to_string(result.iterations)}},
                   .warnings = result.warnings,
                   .model = &model};
  if (result.ratio) report.facts.emplace_back("Ratio", describe_ratio(result));

  const std::vector<std::vector<std::string>> rows = timing_rows(result);
  ReportTable timing = {.title = "Timing", .columns = rows[0]};
  for (size_t i = 1; i < rows.size(); ++i) timing.rows.emplace_back(rows[i].begin(), rows[i].end());
  report.sections.emplace_back(std::move(timing));
  add_profile(report, *result.profile);

  ReportTable inputs = {.title = "Inputs", .columns = {"name", "type"}};
  for (const auto& [name, tensor] : result.inputs) inputs.rows.push_back({name, to_string(tensor)});
  report.sections.emplace_back(std::move(inputs));
  write_report(path, report);
}

std::string to_json(const BenchResult& result) {
  Json json = encode(static_cast<const Result&>(result));
  json["inputs"] = Json::object();
  for (const auto& [name, tensor] : result.inputs) json["inputs"][name] = tensor.dims();
  json["iterations"] = result.iterations;
  json["warmup"] = result.warmup;
  json.update(encode(result.timing));
  json["against"] = result.against ? encode(*result.against) : Json();
  json["ratio"] = result.ratio ? Json(result.ratio->median) : Json();
  json["ratio_low"] = result.ratio ? Json(result.ratio->low) : Json();
  json["ratio_high"] = result.ratio ? Json(result.ratio->high) : Json();
  json["operators"] = result.profile ? encode(result.profile->operators) : Json();
  json["modules"] = result.profile ? encode(result.profile->modules) : Json();
  json["trace"] = or_null(result.trace);
  return dump(json);
}

}  // namespace onnxsmith::api
