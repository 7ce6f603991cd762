// Compares an edited model with the one that it was made from, although their ends differ.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "api/check_options.h"
#include "api/result.h"
#include "verify/subject.h"

namespace onnxsmith::api::editing {

using Tensors = std::vector<NamedTensor>;

struct Pair {
  NamedTensor expected;
  Tensor actual;
};
/// By position. Throws if the counts differ.
std::vector<Pair> pair_in_order(const Tensors& expected, const Tensors& actual);

/// One run of the edited model.
struct Trial {
  Tensors inputs;
  /// What the original gave.
  Tensors expected;
  /// Finds the parts of the outputs that must be equal.
  std::function<std::vector<Pair>(const Tensors& expected, const Tensors& actual)> pair =
      pair_in_order;
};

/// The models are inferred.
struct Experiment {
  const ir::Model& original;
  const ir::Model& edited;
  /// Samples fit the inputs of this graph.
  const ir::Graph& sampled;
  /// Runs the original.
  std::function<Trial(const verify::Sample& sample, verify::Subject& original)> prepare;
  /// For dynamic axes, ahead of the user's.
  std::map<std::string, int64_t> sizes;
};

/// Gathers the verdicts on several edits in one result.
class Checker {
 public:
  Checker(const CheckOptions& options, Result& result) : options_(options), result_(result) {}

  /// How the models differ, or nothing. Only what is no difference goes into the result.
  std::string compare(const Experiment& experiment);
  /// Why the model does not run at these sizes, or nothing.
  std::string try_to_run(const ir::Model& model, const std::map<std::string, int64_t>& sizes);
  /// Whether every comparison so far could be made.
  bool has_compared() const { return !unverified_; }
  void leave_unverified(const std::string& reason);
  void warn(std::string warning);
  /// Sets `verified`. Throws for the user's inputs or sizes if they fitted none of the models.
  void finish();

 private:
  verify::SampleOptions sample_options(const ir::Graph& graph,
                                       std::map<std::string, int64_t> sizes);

  const CheckOptions& options_;
  Result& result_;
  bool unverified_ = false;
  std::set<std::string> used_inputs_, used_sizes_;
  /// Why an input or a size did not fit the first model, by its name.
  std::map<std::string, std::string> unfit_inputs_, unfit_sizes_;
};

}  // namespace onnxsmith::api::editing
