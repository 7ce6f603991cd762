#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "run/session.h"
#include "tensor/tensor.h"

namespace onnxsmith::quant {

enum class Mode : uint8_t { Auto, Static, Dynamic, Weights };

/// How the range of an activation follows from its histogram.
enum class Ranges : uint8_t { LeastError, Percentile, MinMax };

/// What a runtime asks of the file.
struct Style {
  /// Every tensor that depends on an input's values is rounded, and no layer stays in float.
  bool all_integer = false;
  /// Activations are int8 with a zero point of 0, and not uint8.
  bool symmetric = false;
  bool per_tensor = false;
  /// Only the inputs and weights of layers are rounded. The runtime finds out what it can keep in
  /// integers, and takes biases as floats.
  bool inputs_only = false;
  /// Weights use all of int8, although sums of two products then overflow on x86 without VNNI.
  bool full_range = false;
};

/// The error of one batch, from all its outputs. Lower is better.
using Metric = std::function<double(std::span<const NamedTensor> expected,
                                    std::span<const NamedTensor> actual)>;

struct Options {
  double max_error = 0.02;
  /// By default, the relative L2 error of the worst output.
  Metric metric;
  Mode mode = Mode::Auto;
  /// Of weights, in `Mode::Weights`.
  int bits = 8;
  /// By default, the one that gives the least error.
  std::optional<Ranges> ranges;
  double percentile = 99.999;
  bool smooth = true;
  bool correct_bias = true;
  Style style;
  run::SessionOptions session;
};

}  // namespace onnxsmith::quant
