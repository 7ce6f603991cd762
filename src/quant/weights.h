#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "quant/calibration.h"

namespace onnxsmith::quant {

/// The inputs of a product that share a 4-bit scale.
inline constexpr int64_t kWeightBlock = 32;

struct IntegerWeights {
  /// int8 or int4. In the node's own layout, but for a product, where it is [inputs, outputs].
  Tensor levels;
  /// A scalar, one for each output, or [blocks, outputs] for int4.
  Tensor scales;
  /// With what smoothing and rounding add on average. Empty if the node is to have none.
  std::vector<float> bias;
};

/// Rounds each part's weights once, however many plans use them.
class WeightCache {
 public:
  WeightCache(const Calibration& calibration, const Options& options)
      : calibration_(calibration), options_(options) {}

  const IntegerWeights& get(size_t layer, const Part& part, Form form);

 private:
  const Calibration& calibration_;
  const Options& options_;
  std::map<std::pair<size_t, Form>, IntegerWeights> rounded_;
};

}  // namespace onnxsmith::quant
