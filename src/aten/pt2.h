#pragma once

#include <string>

#include "aten/program.h"

namespace onnxsmith::aten {

/// Reads a file of `torch.export.save`. Weights are views of the mapped file. Nothing is unpickled.
Program read_pt2(const std::string& path);

}  // namespace onnxsmith::aten
