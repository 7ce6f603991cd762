// Runs a model whose weights do not fit in memory, one stretch of its nodes at a time.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "ir/model.h"
#include "run/session.h"

namespace onnxsmith::verify {

/// Models that, run in turn, compute what `model` does. Each has at most `most_bytes` of weights,
/// where the nodes allow it, and reads by name the inputs of `model` and the outputs of those
/// before it. The last gives the outputs of `model`. There are none if `model` can stay whole.
std::vector<std::unique_ptr<ir::Model>> cut_into_pieces(const ir::Model& model,
                                                        uint64_t most_bytes);

/// One `run::Session` if the model fits in memory. If not, each run loads the pieces one by one.
class PiecewiseSession {
 public:
  PiecewiseSession(ir::Model& model, const run::SessionOptions& options);

  std::vector<NamedTensor> run(std::span<const NamedTensor> inputs,
                               std::optional<double> most_seconds) const;

 private:
  run::SessionOptions options_;
  std::vector<std::unique_ptr<ir::Model>> pieces_;
  std::optional<run::Session> whole_;
};

}  // namespace onnxsmith::verify
