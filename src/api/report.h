// One page of HTML that needs nothing else. All text is shown as text.
#pragma once

#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "api/result.h"
#include "ir/model.h"

namespace onnxsmith::api {

struct ReportTable {
  using Cell = std::variant<std::string, int64_t, double>;
  std::string title;
  std::vector<std::string> columns;
  std::vector<std::vector<Cell>> rows;
};

struct ReportBars {
  std::string title, unit;
  /// In the order in which they are shown.
  std::vector<std::pair<std::string, double>> bars;
};

struct Report {
  std::string title;
  /// Headline figures, by their labels.
  std::vector<std::pair<std::string, std::string>> facts;
  /// What went wrong; shown first.
  std::vector<std::string> faults;
  std::vector<std::string> warnings;
  std::vector<std::variant<ReportTable, ReportBars>> sections;
  /// For the graph view, if there is to be one.
  const ir::Model* model = nullptr;
  /// The view opens at the node that gives this tensor.
  std::string marked_tensor;
};

/// With the verdict, the warnings and the error of each output.
Report begin_report(std::string title, const Result& result);

/// Throws for a path that cannot take a report, so that long work fails before it starts.
void check_report_path(const std::string& path);

void write_report(const std::string& path, const Report& report);

}  // namespace onnxsmith::api
