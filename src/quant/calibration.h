// What the samples show of a model. They stream through it: only moments and histograms remain.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "quant/ranges.h"
#include "quant/regions.h"
#include "quant/samples.h"
#include "quant/smoothing.h"

namespace onnxsmith::quant {

/// A tensor, as the samples showed it.
struct Observed {
  /// By `Ranges`.
  std::array<Grid, 3> grids;
  /// In one sample, on average.
  double elements = 0;

  const Grid& grid(Ranges ranges) const { return grids[static_cast<size_t>(ranges)]; }
};

struct LayerInput {
  Smoothing smoothing;
  /// Both after smoothing.
  Observed observed;
  std::vector<float> means;
  /// At how many positions the layer applies its matrix in one sample, on average.
  double positions = 0;
};

struct Calibration {
  /// Equalizes the model, and reads the samples to their end. Throws if a layer's input is not
  /// finite.
  Calibration(std::unique_ptr<ir::Model> float_model, Samples& samples, const Options& options);
  Calibration(const Calibration&) = delete;
  Calibration& operator=(const Calibration&) = delete;

  std::unique_ptr<ir::Model> model;
  /// Those that the mode and the style can use.
  std::vector<Layer> layers;
  std::vector<LayerInput> inputs;
  std::optional<RegionFinder> regions;
  /// By id: each value that some plan rounds.
  std::map<size_t, Observed> values;
};

}  // namespace onnxsmith::quant
