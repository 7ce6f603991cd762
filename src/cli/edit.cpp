#include "cli/command.h"

namespace onnxsmith::cli {

CommandSpec edit_command() { return {}; }

}  // namespace onnxsmith::cli
