#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "ir/model.h"
#include "run/ports.h"
#include "run/value.h"
#include "tensor/tensor.h"

namespace onnxsmith::run {

/// Names the ONNX Runtime library to load, ahead of all places but ONNXSMITH_ORT_LIBRARY. It is
/// loaded when the first session starts.
void prefer_library(std::string path);

/// "CUDAExecutionProvider", "CPUExecutionProvider", ..., best first.
std::vector<std::string> available_providers();
// These take what `SessionOptions::provider` holds.
bool is_cpu(std::string_view provider);
/// Whether it takes tensors that lie on a CUDA device.
bool uses_cuda(std::string_view provider);
/// Throws, listing the providers that there are, if this is none of them.
void check_provider(std::string_view provider);

using Settings = std::map<std::string, std::string>;

struct SessionOptions {
  /// "cpu", "cuda", "CPUExecutionProvider", ..., or several in order: "tensorrt,cuda". The CPU runs
  /// what they leave.
  std::string provider = "cpu";
  /// ONNX Runtime's own graph optimizations.
  bool optimize = true;
  /// 0 leaves the choice to ONNX Runtime.
  int threads = 0;
  /// For a session that runs once or twice: it loads sooner, holds no memory between runs, and the
  /// user can interrupt it.
  bool brief = false;
  /// Shared libraries that register custom operators.
  std::vector<std::string> custom_libraries;
  /// By provider, in any spelling.
  std::map<std::string, Settings> provider_options;
  /// Above 1, this many nodes may run at once.
  int inter_op_threads = 1;
  /// Its threads stop spinning when a run ends, as other work follows at once.
  bool shares_cores = false;
  /// ONNX Runtime's session configuration entries.
  Settings config;
  /// Records a trace, in a file whose name starts so.
  std::optional<std::string> profile_prefix;
};

/// A run took longer than it was allowed to.
class Timeout : public Error {
 public:
  using Error::Error;
};

/// A model, loaded in ONNX Runtime. Its errors become `Error`. Several threads may run it at once.
class Session {
 public:
  Session(const std::string& path, const SessionOptions& options);
  /// Of a serialized model.
  Session(Bytes model, const SessionOptions& options);
  /// The model must be legalized. Its weights are passed in memory.
  Session(ir::Model& model, const SessionOptions& options);
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;
  ~Session();

  /// In order, and then the overridable initializers.
  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  std::string graph_name() const;
  int64_t model_version() const;

  /// All outputs, in order. A sequence gives its elements as "name[0]", "name[1]", ..., and is fed
  /// the same way. A map gives "name.keys" and "name.values", and an empty optional nothing.
  std::vector<NamedTensor> run(std::span<const NamedTensor> inputs,
                               std::optional<double> most_seconds = std::nullopt) const;

  /// Tensors that are named as for `run`, in the form that `call` takes.
  std::vector<Value> arrange(std::span<const NamedTensor> inputs) const;

  /// Takes a value for each of `inputs()`, absent where it may be. Gives the outputs at the
  /// `wanted` positions, or else all, on `device`. An output that is an input shares its memory.
  std::vector<Value> call(std::span<const Value> inputs, const Device& device = {},
                          std::span<const size_t> wanted = {}) const;

  /// Stops recording, and gives the path of the trace; empty if there is none.
  std::string end_profile() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The outputs of a standard node whose inputs are all constant, one for each of the node's, with
/// an empty tensor where it leaves one out. Nothing if ONNX Runtime cannot run it or one is no
/// tensor.
std::optional<std::vector<Tensor>> evaluate(const ir::Node& node);

}  // namespace onnxsmith::run
