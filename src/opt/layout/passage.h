// Which operators a Transpose or a view can pass through, and how each then runs on twins.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>

#include "opt/layout/relation.h"

namespace onnxsmith::opt::layout {

struct Passage {
  /// How many of the first inputs are data, which must become twins. The others stay as they are.
  size_t data_inputs = 1;
  /// Whether data may have a lower rank, and broadcast.
  bool broadcasts = false;
  /// That of the outputs to their twins.
  Relation result;
  /// Writes the twins of the outputs, given all inputs.
  std::function<Values(Builder&, const Values&)> build;
};

/// How a node runs on twins of its data, if it can, and no slower.
std::optional<Passage> passage_through(const Node& node, const Relation& relation);

}  // namespace onnxsmith::opt::layout
