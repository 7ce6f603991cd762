#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "tensor/tensor.h"

namespace onnxsmith::verify {

/// An element passes if |actual - expected| <= atol + rtol * scale, where scale is the largest
/// finite magnitude in the expected tensor. Huge values that stand far apart from the rest, as a
/// mask's do, have a scale of their own. What is absent follows the data type. Integers, bools and
/// strings must be equal, and NaN and infinity must be in the same places.
struct Tolerance {
  std::optional<double> rtol, atol;
  /// The coarsest float type on the way to the outputs. Defaults follow it, if theirs is finer.
  DType precision = DType::Unknown;
};

struct Comparison {
  bool matches = true;
  /// The largest difference as a share of the scale; infinite if shapes, types or NaN differ.
  double max_error = 0;
  /// How many finite elements were compared. A match of none shows nothing.
  int64_t compared = 0;
  /// Set unless it matches: the output's name, and how and where it differs.
  std::string difference;
  /// Set if it matches only by the default `atol`: an output is so near zero that rounding cannot
  /// be told from a fault. Its elements do not count as compared.
  std::string doubt;
  /// `max_error` of each output, by its name.
  std::map<std::string, double> errors;

  /// Takes in another comparison. The first difference and doubt stay.
  void add(const Comparison& other);
  /// Makes a difference in so many elements a match. The errors stay.
  void excuse(int64_t elements);
};

Comparison compare(const NamedTensor& expected, const Tensor& actual, const Tolerance& tolerance);
/// The same, but floats of two widths compare by value, to the precision of the coarser, and so do
/// integers of two widths.
Comparison compare_across_types(const NamedTensor& expected, const Tensor& actual,
                                Tolerance tolerance);
/// By position. `difference` tells of the first that differs.
Comparison compare(std::span<const NamedTensor> expected, std::span<const NamedTensor> actual,
                   const Tolerance& tolerance);

}  // namespace onnxsmith::verify
