// Times a model in ONNX Runtime.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "api/check_options.h"
#include "api/profile.h"
#include "api/result.h"
#include "api/source.h"

namespace onnxsmith::api {

struct BenchOptions {
  /// By default 1,000, or as many as fit in a few seconds.
  std::optional<int> iterations;
  std::optional<int> warmup;
  /// By default ONNX Runtime's choice.
  std::optional<int> threads;
  /// Feeds the initializers that are also inputs.
  bool override_initializers = false;
  bool profile = false;
  /// Where the profile's trace goes; it implies `profile`. By default "<model>.trace.json" in the
  /// working folder.
  std::optional<std::string> trace;
  std::optional<std::string> report;
  /// Waits for a key before it loads the model, so that a debugger can attach.
  bool debug = false;
  RunOptions run;
};

struct Timing {
  std::string path;
  double mean_ms = 0, median_ms = 0, p90_ms = 0, p99_ms = 0, min_ms = 0, max_ms = 0;
  /// Runs a second.
  double throughput = 0;
  double load_seconds = 0;
  /// What loading and running added to the resident memory, at most.
  uint64_t peak_memory_bytes = 0;
};

/// Of the model's time to the other's, in pairs of runs that follow each other.
struct Ratio {
  double median = 0;
  /// The quartiles.
  double low = 0, high = 0;
};

struct BenchResult : Result {
  /// Those that were fed, less the overridden initializers.
  std::vector<NamedTensor> inputs;
  int64_t iterations = 0, warmup = 0;
  Timing timing;
  std::optional<Timing> against;
  std::optional<Ratio> ratio;
  std::optional<Profile> profile;
  std::optional<std::string> trace;
};

/// With `against`, the two take turns on the same inputs.
BenchResult bench(const Source& source, const std::optional<Source>& against,
                  const BenchOptions& options);

/// A label, and the figure for the model and for the other one, if any.
std::vector<std::vector<std::string>> timing_rows(const BenchResult& result);
/// "a.onnx takes 0.8 times as long as b.onnx (...)", for a result that has a ratio.
std::string describe_ratio(const BenchResult& result);

void write_report(const std::string& path, const BenchResult& result, const ir::Model& model);
std::string to_json(const BenchResult& result);

}  // namespace onnxsmith::api
