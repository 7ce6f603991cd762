// Where the IR is freer than a file: constants belong to no graph, any value may be an output, and
// names may be missing or repeated.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "ir/model.h"

namespace onnxsmith::io {

enum class ConstantForm : uint8_t {
  Initializer,
  /// An initializer that is also listed as an input, which IR version 3 demands.
  ListedInitializer,
  Node,
};

/// How a graph's output gets its value.
enum class OutputForm : uint8_t {
  /// The value has the output's name.
  Direct,
  Identity,
  /// A small constant is written once more, under the output's name.
  Copy,
};

struct GraphPlan {
  /// Constants, defaults of inputs and sparse initializers, in the order in which they are written.
  ir::Values stored;
  std::vector<OutputForm> outputs;
};

/// For the main graph or a function's body, with its subgraphs.
struct FilePlan {
  ConstantForm constants = ConstantForm::Initializer;
  /// Each comes before its subgraphs.
  std::vector<ir::Graph*> graphs;
  std::unordered_map<const ir::Graph*, GraphPlan> plans;

  int64_t node_count() const;
};

FilePlan plan_file(ir::Graph& root);

/// Makes the names of values, outputs and nodes unique, and keeps those that already are.
void assign_names(const FilePlan& plan);

}  // namespace onnxsmith::io
