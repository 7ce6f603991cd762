#pragma once

#include <vector>

#include "cli/command.h"

namespace onnxsmith::cli {

/// Prints a shell's script that completes `commands`, and their flags.
CommandSpec completion_command(std::vector<CommandSpec> commands);

}  // namespace onnxsmith::cli
