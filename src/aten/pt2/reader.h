#pragma once

#include <string>

#include "aten/program.h"

namespace onnxsmith::aten::pt2 {

/// Whether an instruction gets `Instruction::captured`.
using NeedsTypes = bool (*)(const Instruction&);

/// `read_pt2`, without its knowledge of the lowerings, so that it links with no layer above `io`.
Program read_program(const std::string& path, NeedsTypes needs_types);

}  // namespace onnxsmith::aten::pt2
