// The parts of `to_json`, for the files that define one.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "api/result.h"
#include "api/summary.h"

namespace onnxsmith::api {

using Json = nlohmann::ordered_json;

/// Valid whatever bytes its strings hold.
std::string dump(const Json& json);

inline Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json encode(const Result& result);
Json encode(const Summary& summary);

}  // namespace onnxsmith::api
