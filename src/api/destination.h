#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "api/source.h"

namespace onnxsmith::api {

/// Writes a model that was made from `source` to `path`, which may be the source's own, or else
/// into `serialized`. Gives its size, with external data.
uint64_t store(ir::Model& model, const Source& source, const std::optional<std::string>& path,
               std::optional<bool> external_data, std::string& serialized);

}  // namespace onnxsmith::api
