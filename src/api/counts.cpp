#include "api/counts.h"

#include <algorithm>
#include <functional>

namespace onnxsmith::api {

std::map<std::string, std::pair<int64_t, int64_t>> side_by_side(const Counts& first,
                                                                const Counts& second) {
  std::map<std::string, std::pair<int64_t, int64_t>> pairs;
  for (const auto& [name, count] : first) pairs[name].first = count;
  for (const auto& [name, count] : second) pairs[name].second = count;
  return pairs;
}

std::vector<std::pair<std::string, int64_t>> most_frequent_first(const Counts& counts) {
  std::vector<std::pair<std::string, int64_t>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater(), &std::pair<std::string, int64_t>::second);
  return sorted;
}

}  // namespace onnxsmith::api
