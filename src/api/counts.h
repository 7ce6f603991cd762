// Counts by name, in the orders in which the command and the reports show them.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace onnxsmith::api {

using Counts = std::map<std::string, int64_t>;

/// Each name of either, with 0 for the side that lacks it.
std::map<std::string, std::pair<int64_t, int64_t>> side_by_side(const Counts& first,
                                                                const Counts& second);

std::vector<std::pair<std::string, int64_t>> most_frequent_first(const Counts& counts);

}  // namespace onnxsmith::api
