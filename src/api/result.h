#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace onnxsmith::api {

struct KeptNode {
  std::string node, reason;
};

/// What a conversion to float16 did.
struct HalfPrecision {
  int64_t converted = 0, casts = 0;
  /// In float32.
  std::vector<KeptNode> kept;
};

/// What every operation reports. The members are also the keys of `--json` and the attributes of
/// Python's result.
struct Result {
  std::string path;
  /// Absent if no comparison ran; `warnings` then says why, unless none was asked for.
  std::optional<bool> verified;
  /// The largest difference, as a share of the largest magnitude in the same output.
  std::optional<double> max_error;
  /// The same for each output, by its name.
  std::map<std::string, double> output_errors;
  int64_t nodes = 0;
  double seconds = 0;
  std::vector<std::string> warnings;
  /// Absent unless a model was converted.
  std::optional<HalfPrecision> float16;
};

}  // namespace onnxsmith::api
