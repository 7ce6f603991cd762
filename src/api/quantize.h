// Turns a model into the cheapest integer one that stays within an error budget.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "api/check_options.h"
#include "api/result.h"
#include "api/source.h"
#include "api/summary.h"
#include "quant/options.h"
#include "quant/samples.h"

namespace onnxsmith::api {

struct QuantizeOptions {
  double max_error = 0.02;
  quant::Metric metric;
  /// "auto", "static", "dynamic" or "weights"
  std::string mode = "auto";
  /// Of weights: 8, or 4 in the mode "weights", which it implies.
  int bits = 8;
  /// "auto", "min-max", "percentile" or "least-error"
  std::string ranges = "auto";
  /// Implies the ranges "percentile".
  std::optional<double> percentile;
  bool smooth = true;
  bool correct_bias = true;
  /// As in `quant::Style`. The target may ask for more.
  bool all_integer = false, symmetric = false, per_tensor = false, full_range = false;
  std::string target = "onnx";
  /// By default the model's own, or the lowest that has the operators.
  std::optional<int> opset;
  std::optional<bool> external_data;
  std::optional<std::string> report;
  /// For ONNX Runtime; by default its own choice.
  std::optional<int> threads;
  /// More samples, after `check.inputs`.
  quant::Stream stream;
  /// Its tolerance is not used.
  CheckOptions check;
};

struct QuantizedLayer {
  std::string name, type;
  /// With it alone quantized. Absent if it was not tried, as it would gain nothing.
  std::optional<double> error;
  /// Of the layers' estimated time in float, or in the mode "weights" of their size.
  double share = 0;
  /// "float", "static", "dynamic", "weights8" or "weights4"
  std::string form;
};

/// `max_error` and `output_errors` are relative L2 errors on the held-out samples. With a metric,
/// `max_error` is its mean.
struct QuantizeResult : Result {
  /// False if nothing helps within the budget. The file is then the simplified float model.
  bool quantized = false;
  double budget = 0;
  /// `max_error` and the margin for new inputs.
  double error_bound = 0;
  /// Empty if no layer is static.
  std::string ranges;
  int64_t calibration_samples = 0, held_out_samples = 0;
  Summary before, after;
  /// The median time of one sample, on this machine.
  double latency_before_ms = 0, latency_after_ms = 0;
  /// The worst first.
  std::vector<QuantizedLayer> layers;
  /// The serialized model, if it was given no path.
  std::string model;
};

/// The output may replace the source. Throws `Mismatch`, and writes nothing, if no file of the kind
/// that was asked for stays within the budget.
QuantizeResult quantize(const Source& source, const std::optional<std::string>& path,
                        const QuantizeOptions& options);

/// Labels, and figures before and after.
std::vector<std::vector<std::string>> summary_rows(const QuantizeResult& result);
/// "error 0.0123 of 0.02 allowed, on 8 held-out samples"
std::string describe_error(const QuantizeResult& result);
void write_report(const std::string& path, const QuantizeResult& result, const ir::Model& model);
std::string to_json(const QuantizeResult& result);

}  // namespace onnxsmith::api
