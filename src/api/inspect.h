// What is in a model. No weight is read, and nothing runs.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "api/result.h"
#include "api/source.h"
#include "api/summary.h"

namespace onnxsmith::api {

struct InspectOptions {
  /// As `fix_shapes` takes them.
  std::vector<std::string> shapes;
  /// The sizes at which to count work. Dynamic axes that it leaves out get typical ones.
  std::map<std::string, int64_t> symbolic_dims;
  /// Fills `Overview::misfits`.
  std::optional<std::string> target;
  /// How many levels of modules to list; by default all.
  std::optional<int> depth;
  std::optional<std::string> report;
};

/// An input or an output.
struct Port {
  /// Not known, a size, or a formula such as "2*batch".
  using Dim = std::variant<std::monostate, int64_t, std::string>;

  std::string name;
  /// "float32[batch, 3]"
  std::string type;
  /// Empty unless it is a tensor.
  std::string dtype;
  std::optional<std::vector<Dim>> shape;
  /// An input that an initializer fills unless it is fed.
  bool has_default = false;
};

/// With all the modules inside it. A weight counts where it is first read.
struct ModuleCost {
  /// "layer1.0"
  std::string name;
  int depth = 0;
  int64_t nodes = 0;
  int64_t parameters = 0;
  /// Of the parameters.
  int64_t bytes = 0;
  int64_t multiply_adds = 0;
};

struct TargetMisfit {
  /// Empty if it concerns the whole model.
  std::string node;
  std::string reason;
};

struct Overview {
  std::string path;
  int64_t ir_version = 0;
  int64_t model_version = 0;
  std::string producer, graph_name, domain, doc_string;
  /// By domain; ONNX's own is "ai.onnx".
  std::vector<std::pair<std::string, int64_t>> opsets;
  std::vector<std::pair<std::string, std::string>> metadata;
  std::vector<Port> inputs, outputs;
  Summary summary;
  int64_t weight_bytes = 0;
  /// At `sizes`.
  int64_t multiply_adds = 0;
  /// In terms of the dynamic axes; empty if it depends on more than those.
  std::string multiply_adds_formula;
  std::vector<std::pair<std::string, int64_t>> sizes;
  /// Each one before those inside it, in the order of the graph.
  std::vector<ModuleCost> modules;
  std::optional<std::vector<TargetMisfit>> misfits;
};

/// A side is absent where that model lacks the item.
struct Difference {
  /// "input", "output", "file", "opset", "metadata", "total", "operator" or "module"
  std::string kind;
  std::string name;
  std::optional<std::string> first, second;
};

struct InspectResult : Result {
  Overview model;
  std::optional<Overview> other;
  /// Of `other` from `model`. The values of weights are not compared.
  std::vector<Difference> differences;
};

InspectResult inspect(const Source& source, const std::optional<Source>& other,
                      const InspectOptions& options);

std::string to_json(const InspectResult& result);

}  // namespace onnxsmith::api
