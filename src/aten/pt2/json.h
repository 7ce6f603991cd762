// Checked access to the JSON of a .pt2 file. It throws `Damaged` or `Json::exception`.
#pragma once

#include <cstdint>
#include <limits>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace onnxsmith::aten::pt2 {

using Json = nlohmann::json;

/// A file that is what it should be, but breaks the format's rules.
class Damaged : public Error {
 public:
  using Error::Error;
};

template <typename... Args>
[[noreturn]] void damaged(fmt::format_string<Args...> pattern, Args&&... arguments) {
  throw Damaged(formatted(pattern, std::forward<Args>(arguments)...));
}

inline const std::string& text(const Json& json) { return json.get_ref<const std::string&>(); }
inline const Json::array_t& items(const Json& json) { return json.get_ref<const Json::array_t&>(); }

/// Null if it is absent or null.
inline const Json* member(const Json& object, std::string_view key) {
  const auto found = object.find(key);
  return found != object.end() && !found->is_null() ? &*found : nullptr;
}

inline bool exceeds_int64(const Json& json) {
  return json.is_number_unsigned() &&
         std::cmp_greater(json.get<uint64_t>(), std::numeric_limits<int64_t>::max());
}

inline int64_t integer(const Json& json) {
  if (!json.is_number_integer()) damaged("it has {} where an integer belongs", json.type_name());
  if (exceeds_int64(json)) damaged("the integer {} is too large", json.get<uint64_t>());
  return json.get<int64_t>();
}

/// The schema writes a union as an object with one member.
struct Choice {
  std::string_view kind;
  const Json& value;
};

inline Choice choice(const Json& json) {
  const auto& object = json.get_ref<const Json::object_t&>();
  if (object.size() != 1) damaged("a union has {} members", object.size());
  return {object.begin()->first, object.begin()->second};
}

}  // namespace onnxsmith::aten::pt2
