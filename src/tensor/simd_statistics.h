// The vectorized loops that sum up float32 elements, on one thread. No pointer needs to be aligned.
#pragma once

#include <cstddef>
#include <cstdint>

#include "tensor/statistics.h"

namespace onnxsmith::tensor {

/// Running figures, with one element for each column.
struct ColumnSums {
  float *low, *high, *sum, *squares;
};

/// Neighbours count in different tables, so that a run of equal values does not wait for itself.
inline constexpr size_t kHistogramTables = 4;
/// The gap keeps equal bins of two tables out of one cache set.
inline constexpr size_t kTableStride = Histogram::kBins + 272;

struct Rounding {
  float scale;
  /// The largest magnitude of a result.
  float limit;
  /// One for each element, or null.
  const float* weights;
};

/// The largest magnitude of an element, and of a sum of elements 2i and 2i + 1.
struct Peaks {
  float single, pair;
};

struct StatisticsKernels {
  Moments (*moments)(const std::byte* in, size_t count);
  void (*add_columns)(const std::byte* in, size_t rows, size_t columns, const ColumnSums& sums);
  /// Adds to the tables, and gives the finite extremes.
  Moments (*count)(const std::byte* in, size_t count, uint32_t* tables);
  Difference (*difference)(const std::byte* expected, const std::byte* actual, size_t count);
  Peaks (*peaks)(const std::byte* in, size_t count);
  /// Rounds quotients to the nearest even integer. Gives the sum of the errors, each the input
  /// less the scaled result, times their weights, or without those of their squares.
  double (*round)(const std::byte* in, size_t count, const Rounding& rounding, std::byte* out);
};

/// The best that this processor runs.
const StatisticsKernels& statistics_kernels();

}  // namespace onnxsmith::tensor
