#pragma once

#include <string>
#include <vector>

#include "ir/graph.h"

namespace onnxsmith::io {

/// The module that a node belongs to, from the outermost in: {"layer1", "0", "conv1"}. It comes
/// from the node's origin, else from the metadata that torch.onnx writes, else from a name such as
/// "/layer1/layer1.0/conv1/Conv". Empty at the top level, and where nothing tells.
std::vector<std::string> module_path(const ir::Node& node);

}  // namespace onnxsmith::io
