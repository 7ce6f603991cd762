// Quantized copies of the calibrated model.
#pragma once

#include <memory>
#include <string>

#include "quant/weights.h"

namespace onnxsmith::quant {

class ModelWriter {
 public:
  ModelWriter(const Calibration& calibration, const Options& options)
      : calibration_(calibration), options_(options), weights_(calibration, options) {}

  /// A copy `to_measure` computes the same, but also on a processor that the file is not meant for.
  /// Neither is inferred.
  std::unique_ptr<ir::Model> write(const Plan& plan, Ranges ranges, bool to_measure);

  /// The float model, with a bool input for each layer that the plan quantizes, which makes that
  /// layer quantized for one run. One session then serves to try them all.
  std::unique_ptr<ir::Model> write_switchable(const Plan& plan, Ranges ranges);
  static std::string switch_name(size_t layer);

 private:
  const Calibration& calibration_;
  const Options& options_;
  WeightCache weights_;
};

}  // namespace onnxsmith::quant
