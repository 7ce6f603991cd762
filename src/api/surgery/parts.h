// The parts of a model by their ids, for callers who may hold on to one after it is gone.
#pragma once

#include <cstddef>
#include <vector>

#include "ir/model.h"

namespace onnxsmith::api::surgery {

bool is_live(const ir::Node& node);
/// A constant always is.
bool is_live(const ir::Value& value);

// These throw unless the part is live. A graph has the id of its `end()`.
ir::Node& live_node(const ir::Model& model, size_t id);
ir::Value& live_value(const ir::Model& model, size_t id);
ir::Graph& live_graph(const ir::Model& model, size_t id);

/// The graph's inputs, and what its nodes and outputs read and give, each once.
ir::Values values_of(const ir::Graph& graph);
/// The same, with those of its subgraphs.
ir::Values all_values(const ir::Graph& graph);

/// Each once, in the order in which they run.
std::vector<ir::Node*> readers(const ir::Value& value);

}  // namespace onnxsmith::api::surgery
