#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/model.h"
#include "tensor/tensor.h"

namespace onnxsmith::run {

/// Names the ONNX Runtime library to load, ahead of all places but ONNXSMITH_ORT_LIBRARY. It is
/// loaded when the first session starts.
void prefer_library(std::string path);

struct SessionOptions {
  /// "cpu", "cuda", "CPUExecutionProvider", ...
  std::string provider = "cpu";
  /// ONNX Runtime's own graph optimizations.
  bool optimize = true;
  /// 0 leaves the choice to ONNX Runtime.
  int threads = 0;
};

/// A model, loaded in ONNX Runtime. Its errors become `Error`.
class Session {
 public:
  Session(const std::string& path, const SessionOptions& options);
  /// The model must be legalized. Its weights are passed in memory.
  Session(ir::Model& model, const SessionOptions& options);
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// All outputs, in order. A sequence gives its elements as "name[0]", "name[1]", ...
  std::vector<NamedTensor> run(std::span<const NamedTensor> inputs) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The outputs of a standard node whose inputs are all constant, one for each of the node's, with
/// an empty tensor where it leaves one out. Nothing if ONNX Runtime cannot run it or one is no
/// tensor.
std::optional<std::vector<Tensor>> evaluate(const ir::Node& node);

}  // namespace onnxsmith::run
