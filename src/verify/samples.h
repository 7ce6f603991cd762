// Finds inputs on which a model runs.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace onnxsmith::verify {

struct SampleOptions {
  /// Values for some or all inputs. The others are generated.
  std::vector<NamedTensor> given;
  /// For dynamic axes, by their names.
  std::map<std::string, int64_t> sizes;
  uint64_t seed = 0;
  /// How many sets of inputs to generate, each at other sizes and another scale.
  size_t rounds = 3;
  /// Whether to generate them also when all inputs are given.
  bool beyond_given = true;
};

struct Sample {
  std::vector<NamedTensor> inputs, outputs;
  /// "generated inputs (x: [2, 7])"
  std::string description;
  /// Set where generated inputs might keep a loop from ending.
  std::optional<double> most_seconds;
};

struct Samples {
  std::vector<Sample> found;
  /// Why there is none.
  std::string failure;
  std::vector<std::string> warnings;
};

/// Gives the outputs for a sample's inputs, or throws `Error`.
using Runner = std::function<std::vector<NamedTensor>(const Sample&)>;

/// Throws if the options do not fit the inputs of the graph.
void validate(const ir::Graph& graph, const SampleOptions& options);

/// Where `run` fails, it tries tamer values and other sizes. Throws if it fails although all inputs
/// are given. The graph is inferred.
Samples find_samples(const ir::Graph& graph, const SampleOptions& options, const Runner& run);

}  // namespace onnxsmith::verify
