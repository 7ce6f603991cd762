#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "api/source.h"

namespace onnxsmith::api {

/// Throws as `store` would, so that long work fails before it starts.
void check_destination(const std::optional<std::string>& path, std::optional<bool> external_data);

/// Writes a model that was made from `source` to `path`, which may be the source's own, or else
/// into `serialized`. Gives its size, with external data.
uint64_t store(ir::Model& model, const Source& source, const std::optional<std::string>& path,
               std::optional<bool> external_data, std::string& serialized);

}  // namespace onnxsmith::api
