#pragma once

#include "cli/command.h"

namespace onnxsmith::cli {

/// The command that the arguments ask for, which may be to print the help. Throws for bad usage,
/// but sets `printing` first.
Command parse_arguments(int count, const char* const* arguments, Printing& printing);

}  // namespace onnxsmith::cli
