#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace onnxsmith::api {

std::vector<std::string> names_of(const ir::Values& values);
std::vector<std::string> output_names(const ir::Graph& graph);

/// "'a', 'b' and 3 more", or "none"
std::string quote_all(std::span<const std::string> names);

}  // namespace onnxsmith::api
