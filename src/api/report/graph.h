#pragma once

#include <string>

#include "api/json_fields.h"
#include "ir/model.h"

namespace onnxsmith::api {

/// The nodes and values for the page's graph view. A subgraph is a module inside its owner's, and
/// the main graph's inputs and outputs are nodes too.
Json encode_graph(const ir::Model& model, const std::string& marked_tensor);

}  // namespace onnxsmith::api
