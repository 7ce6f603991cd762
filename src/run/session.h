#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "ir/model.h"
#include "tensor/tensor.h"

namespace onnxsmith::run {

/// Names the ONNX Runtime library to load, ahead of all places but ONNXSMITH_ORT_LIBRARY. It is
/// loaded when the first session starts.
void prefer_library(std::string path);

bool is_cpu(std::string_view provider);
/// Throws, listing the providers that there are, if this is none of them.
void check_provider(std::string_view provider);

struct SessionOptions {
  /// "cpu", "cuda", "CPUExecutionProvider", ...
  std::string provider = "cpu";
  /// ONNX Runtime's own graph optimizations.
  bool optimize = true;
  /// 0 leaves the choice to ONNX Runtime.
  int threads = 0;
  /// For a session that runs once or twice: it loads sooner, holds no memory between runs, and the
  /// user can interrupt it.
  bool brief = false;
};

/// A run took longer than it was allowed to.
class Timeout : public Error {
 public:
  using Error::Error;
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

  /// All outputs, in order. A sequence gives its elements as "name[0]", "name[1]", ..., and is fed
  /// the same way. A map gives "name.keys" and "name.values", and an empty optional nothing.
  std::vector<NamedTensor> run(std::span<const NamedTensor> inputs,
                               std::optional<double> most_seconds = std::nullopt) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The outputs of a standard node whose inputs are all constant, one for each of the node's, with
/// an empty tensor where it leaves one out. Nothing if ONNX Runtime cannot run it or one is no
/// tensor.
std::optional<std::vector<Tensor>> evaluate(const ir::Node& node);

}  // namespace onnxsmith::run
