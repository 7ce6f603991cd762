#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/model.h"
#include "run/session.h"
#include "verify/pieces.h"
#include "verify/samples.h"

namespace onnxsmith::verify {

struct SubjectOptions {
  std::string provider = "cpu";
  /// Lets ONNX Runtime optimize, as it does where a model is deployed.
  bool deployed = false;
  /// Whether the shapes that we inferred go along. Those of a reference must not: they might be
  /// wrong.
  bool with_shapes = false;
  uint64_t seed = 0;
  bool seeds_by_name = false;
  std::vector<std::string> custom_libraries;
};

/// One side of a comparison: a model's runnable copy and its session. Equal inputs give equal
/// outputs, even if it has random nodes.
class Subject {
 public:
  /// The model is inferred. Throws if it does not load.
  Subject(const ir::Model& model, const SubjectOptions& options);

  /// Inputs of another type than the model's are converted.
  std::vector<NamedTensor> run(const Sample& sample);

 private:
  std::unique_ptr<ir::Model> model_;
  run::SessionOptions options_;
  bool is_random_;
  std::optional<PiecewiseSession> session_;
};

}  // namespace onnxsmith::verify
