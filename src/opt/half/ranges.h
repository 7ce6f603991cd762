// How large the float32 values of a model are: constants by reading them, others by running it.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "opt/vocabulary.h"

namespace onnxsmith::opt::half {

/// The largest finite magnitude in a float32 tensor. It is read in blocks, on all cores.
double finite_magnitude(const Tensor& tensor);

/// The largest finite magnitude that each value has had in the runs of a probed model.
class Ranges {
 public:
  /// A copy of the legalized `model` whose one output is a vector of magnitudes, so that no run
  /// holds more than the model's own would. Null if there is nothing to measure.
  std::unique_ptr<ir::Model> probe(const ir::Model& model);
  /// Takes in the output of one run.
  void add(const Tensor& magnitudes);

  /// For a value of that model or of a clone. Absent if no run has computed an element of it.
  std::optional<double> of(const Value& value) const;

 private:
  /// From a value's id to its place in `magnitudes_`.
  std::unordered_map<size_t, size_t> places_;
  std::vector<double> magnitudes_;
};

}  // namespace onnxsmith::opt::half
