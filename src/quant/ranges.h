#pragma once

#include <cstdint>

#include "quant/options.h"
#include "tensor/statistics.h"

namespace onnxsmith::quant {

/// 8-bit levels: x = (level - zero_point) * scale.
struct Grid {
  float scale = 1;
  int zero_point = 0;
};

/// The uint8 grid from `low` to `high`, or the symmetric int8 one. The range takes in zero.
Grid make_grid(float low, float high, bool symmetric);

/// `count` is the number of values in the histogram.
Grid choose_grid(const tensor::Histogram& histogram, double count, Ranges ranges,
                 const Options& options);

}  // namespace onnxsmith::quant
