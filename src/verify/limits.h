#pragma once

#include "verify/compare.h"

namespace onnxsmith::verify {

struct Limits {
  double rtol = 0;
  /// What rounding leaves when numbers near 1 cancel.
  double noise = 0;
};

/// For a float tensor of `dtype`, where the user states none.
inline Limits default_limits(const Tolerance& tolerance, DType dtype) {
  if (epsilon(tolerance.precision) > epsilon(dtype)) dtype = tolerance.precision;
  if (dtype == DType::Float64) return {.rtol = 1e-6, .noise = 1e-14};
  if (dtype == DType::Float32) return {.rtol = 1e-4, .noise = 1e-6};
  if (dtype == DType::Float16) return {.rtol = 1e-2, .noise = 1e-3};
  return {.rtol = 5e-2, .noise = 8e-3};
}

}  // namespace onnxsmith::verify
