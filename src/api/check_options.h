#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tensor/tensor.h"
#include "verify/compare.h"

namespace onnxsmith::api {

/// What every operation takes that runs a model.
struct RunOptions {
  /// Values for some or all of the inputs. The others are generated.
  std::vector<NamedTensor> inputs;
  /// Sizes for dynamic axes, by their names.
  std::map<std::string, int64_t> symbolic_dims;
  uint64_t seed = 0;
  std::string provider = "cpu";
  /// Shared libraries with custom operators for ONNX Runtime.
  std::vector<std::string> custom_libraries;
};

/// What every operation takes that verifies.
struct CheckOptions : RunOptions {
  verify::Tolerance tolerance;
  /// Throws `Mismatch`, and writes nothing, where the result would say "not verified".
  bool require_verified = false;
};

}  // namespace onnxsmith::api
