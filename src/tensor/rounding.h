// Rounds the rows of a float32 matrix to small signed integers, on all cores.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "tensor/tensor.h"

namespace onnxsmith::tensor {

struct RowRounding {
  /// The largest magnitude of a level: 127 at most.
  int limit = 127;
  /// If not 0, the largest magnitude of the sum of levels 2i and 2i + 1 of a row.
  int pair_limit = 0;
  /// How many elements of a row share a scale; 0 for all.
  int64_t block = 0;
  /// Whether to clip the largest elements where that lowers the squared error.
  bool least_error = false;
  /// If not empty, the least scale of each row.
  std::span<const float> least_scales;
  /// If not empty, one row of factors for each equal group of rows; see `weighted_errors`.
  std::span<const float> error_weights;
};

struct RoundedRows {
  /// int8, with the dimensions of the matrix.
  Tensor levels;
  /// By row, then by block. None is zero.
  std::vector<float> scales;
  /// For each row, the sum of (element - level * scale) * error weight.
  std::vector<double> weighted_errors;
};

/// The matrix is finite and not empty.
RoundedRows round_rows(const Tensor& matrix, const RowRounding& rounding);

}  // namespace onnxsmith::tensor
