#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/files.h"

namespace onnxsmith::ir {
class Model;
}

namespace onnxsmith::api {

/// Where a model comes from: `bytes`, or else the file at `path`.
struct Source {
  std::string path;
  std::optional<Buffer> bytes;
};

struct Loaded {
  /// Not yet inferred.
  std::unique_ptr<ir::Model> model;
  /// With its external data.
  uint64_t bytes = 0;
};

Loaded load(const Source& source);

/// False if either does not exist.
bool is_same_file(const std::string& a, const std::string& b);

}  // namespace onnxsmith::api
