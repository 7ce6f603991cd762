// Measures how far a model's outputs are from the source's.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "ir/model.h"
#include "quant/options.h"
#include "quant/samples.h"

namespace onnxsmith::quant {

struct Measured {
  double error = 0;
  /// The error, and a margin for what other samples like these may show. The budget bounds this.
  double bound = 0;
  /// The relative L2 error of each output.
  std::map<std::string, double> outputs;
};

/// Adds up the errors of batches.
class Tally {
 public:
  explicit Tally(Metric metric) : metric_(std::move(metric)) {}

  void add(std::span<const NamedTensor> expected, std::span<const NamedTensor> actual,
           int64_t samples);
  Measured result() const;

 private:
  /// The estimate is the sum of the amounts over that of the weights.
  struct Term {
    double amount, weight;
  };
  struct Estimate {
    double value, bound;
  };
  static Term squares(const Tensor& expected, const Tensor& actual);
  static Estimate estimate(std::span<const Term> terms);

  Metric metric_;
  std::map<std::string, std::vector<Term>> outputs_;
  std::vector<Term> scores_;
};

class Judge {
 public:
  /// Runs the source once, and keeps its outputs. Where they are large, it uses fewer batches.
  Judge(const ir::Model& source, std::vector<Batch> batches, const Options& options);

  Measured measure(const ir::Model& candidate) const;
  int64_t samples() const;

 private:
  const Options& options_;
  std::vector<Batch> batches_;
  std::vector<std::vector<NamedTensor>> expected_;
};

}  // namespace onnxsmith::quant
