#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/command.h"

namespace onnxsmith::cli {

/// Makes one word of a list that was typed without quotes: "--mean 0.5 0.4 0.4", "--shape x: 1, 3".
/// A flag takes a list if its form has a comma. `words` follow the command's name.
std::vector<std::string> join_lists(std::span<const std::string> words, const Arguments& arguments);

}  // namespace onnxsmith::cli
