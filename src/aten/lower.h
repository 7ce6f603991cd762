#pragma once

#include <memory>
#include <string>
#include <vector>

#include "aten/extensions.h"
#include "aten/program.h"
#include "ir/model.h"

namespace onnxsmith::aten {

/// A variable of the main block, and the value that it had when it was assigned.
struct Probe {
  std::string variable;
  /// `ir::Value::id`
  size_t value = 0;
  std::shared_ptr<const ir::Origin> origin;
};

struct Lowered {
  /// Inferred, with composite nodes and dead ones still in it.
  std::unique_ptr<ir::Model> model;
  /// `Input::name` of each buffer or input that the program changes. The model's last outputs,
  /// named "<name>_updated", are their new values, in this order.
  std::vector<std::string> updated;
  /// Each tensor that an instruction gives, in order, for finding where a mismatch starts.
  std::vector<Probe> probes;
  std::vector<std::string> warnings;
};

/// Whether the call needs neither a custom form nor a decomposition. Only the names of its
/// arguments matter.
bool has_lowering(const Instruction& instruction);

/// Throws `Unsupported` with all operators that are missing, or with the first call that has no
/// exact form, and the user's source line of each.
Lowered lower(const Program& program, int opset, const Extensions& extensions = {});

}  // namespace onnxsmith::aten
