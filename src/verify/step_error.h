// How far one tensor is from its reference, beyond what ties and float rounding explain.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tensor/tensor.h"
#include "verify/compare.h"

namespace onnxsmith::verify {

/// What a quantizer saw in one run.
struct Unrounded {
  Tensor input, scale;
  std::optional<Tensor> zero_point;
  int64_t axis = 1;
  double bias_error = 0;
};

/// Of the sizes of some differences.
struct Spread {
  double largest = 0, squares = 0;
  void add(double size);
};

struct StepError {
  /// How many elements differ and may.
  int64_t ties = 0;
  /// What is left over, in the units of the unrounded input if there is one.
  Spread excess;
  /// Empty if nothing is left over.
  std::string difference;
};

/// `unrounded` is null for floats that lie on no grid, and for the codes of an integer kernel, of
/// which one in a hundred may be a step off.
StepError measure_steps(const NamedTensor& expected, const Tensor& actual,
                        const Unrounded* unrounded, const Tolerance& tolerance);

/// Of the differences between two tensors of one shape.
Spread spread_between(const Tensor& first, const Tensor& second);

/// "by up to 3 steps, in 12% of its elements"
std::string describe_steps(const Tensor& expected, const Tensor& actual, double step);

}  // namespace onnxsmith::verify
