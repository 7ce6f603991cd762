#include "cli/command.h"

namespace onnxsmith::cli {

CommandSpec inspect_command() { return {}; }

}  // namespace onnxsmith::cli
