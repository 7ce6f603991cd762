#include "cli/command.h"

namespace onnxsmith::cli {

CommandSpec bench_command() { return {}; }

}  // namespace onnxsmith::cli
