#pragma once

#include <functional>

#include "cli/commands.h"

namespace onnxsmith::cli {

using Command = std::function<int(const Printing&)>;

/// The command that the arguments ask for, which may be to print the help. Throws for bad usage,
/// but sets `printing` first.
Command parse_arguments(int count, const char* const* arguments, Printing& printing);

}  // namespace onnxsmith::cli
