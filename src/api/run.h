#pragma once

#include <optional>
#include <vector>

#include "api/check_options.h"
#include "api/result.h"
#include "api/source.h"

namespace onnxsmith::api {

struct RunResult : Result {
  /// As they were fed, generated ones included.
  std::vector<NamedTensor> inputs;
  std::vector<NamedTensor> outputs;
};

/// Runs a model once, with ONNX Runtime's optimizations. The seed also decides what random nodes
/// draw.
RunResult run_model(const Source& source, const RunOptions& options);

/// Of the finite elements of an arithmetic tensor.
struct Statistics {
  double min = 0, max = 0, mean = 0;
  int64_t not_finite = 0;
};
/// Nothing for other types. The numbers are NaN if no element is finite.
std::optional<Statistics> statistics(const Tensor& tensor);

}  // namespace onnxsmith::api
