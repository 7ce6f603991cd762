#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tensor/tensor.h"

namespace onnxsmith::api {

/// What a difference in a trial leads to.
enum class Stake : uint8_t {
  Error,
  /// The model counts as not verified: the trial probes what tracing is known to have frozen.
  Unverified,
  /// The trial lies outside of what capture promises.
  Warning,
};

/// One run of the source model. Tensors are in the order of the ONNX model's inputs and outputs.
struct Trial {
  /// "the example", "batch=3, length=17"
  std::string description;
  std::vector<Tensor> inputs, outputs;
  /// What to tell the user, besides, if the outputs differ.
  std::string advice;
  Stake stake = Stake::Error;
};

struct Trials {
  std::vector<Trial> trials;
  std::vector<std::string> warnings;
};

/// PyTorch, as the truth that an export is checked against.
class Oracle {
 public:
  virtual ~Oracle() = default;

  /// `updated` names the buffers and inputs whose new values follow the model's own outputs.
  virtual Trials run(const std::vector<std::string>& updated) = 0;
  /// The tensors that these variables of the captured program get in a trial.
  virtual std::map<std::string, Tensor> trace(size_t trial,
                                              const std::vector<std::string>& variables) = 0;
  /// Where the captured program first departs from the eager model in a trial; empty if unknown.
  virtual std::string locate_capture_fault(size_t trial) = 0;
};

}  // namespace onnxsmith::api
