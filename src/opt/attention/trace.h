// Follows a value back through the nodes that only move or scale its elements.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "opt/attention/view.h"

namespace onnxsmith::opt::attention {

/// view * factor
struct Reading {
  View view;
  double factor = 1;
};

enum class Through : uint8_t { Layout, LayoutAndScales };

/// The ways to read a value as a view that can be built, from the furthest base to the value
/// itself. There are none if its rank is not known or it is always empty.
std::vector<Reading> readings(Value* value, Through through);
/// The first of those, through layout alone.
std::optional<View> trace(Value* value);

/// Whether readings go on through this node.
bool is_traced(const Node& node, Through through);

}  // namespace onnxsmith::opt::attention
