#include "cli/command.h"

namespace onnxsmith::cli {

CommandSpec quantize_command() { return {}; }

}  // namespace onnxsmith::cli
