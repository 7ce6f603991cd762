// Loads a model as it runs where it is deployed.
#pragma once

#include <string>
#include <vector>

#include "api/check_options.h"
#include "api/source.h"
#include "run/session.h"

namespace onnxsmith::api {

struct Deployed {
  run::Session session;
  /// Says so if it runs a changed copy.
  std::vector<std::string> warnings;
};

run::SessionOptions session_options(const RunOptions& options);

// ONNX Runtime gets the model as it is. Only if it refuses, as it does plugins and types that its
// provider lacks, it gets the copy that verification would run.

Deployed deploy(const Source& source, const run::SessionOptions& options);
/// The model is inferred and legalized.
Deployed deploy(ir::Model& model, const run::SessionOptions& options);

}  // namespace onnxsmith::api
