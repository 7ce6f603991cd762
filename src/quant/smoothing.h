// Moves the outliers of activations into the weights that read them. A few wide channels force a
// coarse grid on all others, while weights have a grid for each output and can take some of that:
//
//   W x = (W * factors) ((x - shift) / factors) + W shift
#pragma once

#include <array>
#include <span>
#include <vector>

#include "quant/layers.h"
#include "quant/options.h"
#include "tensor/statistics.h"

namespace onnxsmith::quant {

/// By input channel. Each is empty where it would change nothing.
struct Smoothing {
  std::vector<float> shift, factors;

  bool empty() const { return shift.empty() && factors.empty(); }
  /// The smoothed tensor is x * gains + offsets.
  std::vector<float> gains() const;
  std::vector<float> offsets() const;
};

/// A layer's input on alternate samples. What is fitted to one half is judged on the other.
using Halves = std::array<tensor::ChannelMoments, 2>;

struct Reader {
  const Layer* layer;
  const Halves* input;
};

struct Freedom {
  bool shifts = false;
  /// By how much scaling, and again shifting, must cut the noise's power to be worth its cost.
  double least_gain = 1;
};

/// The same for all readers, by a model of the noise that rounding adds to their outputs.
Smoothing choose_smoothing(std::span<const Reader> readers, const Freedom& freedom,
                           const Style& style);

/// The largest magnitude among the weights of each input channel.
std::vector<float> input_peaks(const Layer& layer);

}  // namespace onnxsmith::quant
