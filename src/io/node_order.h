#pragma once

#include "ir/graph.h"

namespace onnxsmith::io {

/// Puts each node after those whose results it or its subgraphs read. Throws, naming a cycle.
void sort_nodes(ir::Graph& graph);

}  // namespace onnxsmith::io
