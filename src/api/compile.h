// From a captured graph to a session, for the `torch.compile` backend.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "aten/program.h"
#include "run/session.h"

namespace onnxsmith::api {

struct Compiled {
  /// It lacks the inputs that nothing reads. Its outputs are "o0", "o1", ...
  run::Session session;
  /// The names of the inputs and weights that the program writes to. The last outputs are their
  /// new values, in this order.
  std::vector<std::string> updated;
};

/// Also writes the model to `path`, if there is one. Throws `Unsupported` if it cannot be lowered
/// or loaded.
Compiled compile(const aten::Program& program, const run::SessionOptions& options,
                 const std::optional<std::string>& path);

}  // namespace onnxsmith::api
