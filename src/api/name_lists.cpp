#include "api/name_lists.h"

#include <algorithm>

#include "base/text.h"

namespace onnxsmith::api {

std::vector<std::string> names_of(const ir::Values& values) {
  std::vector<std::string> names;
  for (const ir::Value* value : values) names.push_back(value->name);
  return names;
}

std::vector<std::string> output_names(const ir::Graph& graph) {
  std::vector<std::string> names;
  for (const ir::OutputPort& port : graph.ports()) names.push_back(port.name);
  return names;
}

std::string quote_all(std::span<const std::string> names) {
  constexpr size_t kMostListed = 6;
  if (names.empty()) return "none";
  std::vector<std::string> quoted;
  for (const std::string& name : names.first(std::min(names.size(), kMostListed)))
    quoted.push_back(quote(name));
  const size_t rest = names.size() - quoted.size();
  return join(quoted, ", ") + (rest > 0 ? formatted(" and {} more", rest) : "");
}

}  // namespace onnxsmith::api
