// Figures that sum up tensors, computed in float32 on all cores. The work is cut up by its size
// alone, so the result does not depend on the number of cores.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "tensor/tensor.h"

namespace onnxsmith::tensor {

struct Moments {
  float low = std::numeric_limits<float>::infinity();
  float high = -std::numeric_limits<float>::infinity();
  double sum = 0, squares = 0;

  void add(const Moments& other);
};

/// The moments of each index along one axis.
struct ChannelMoments {
  std::vector<Moments> channels;
  /// The elements of each channel.
  int64_t count = 0;

  /// Both have the same channels, or one has none.
  void add(const ChannelMoments& other);
};

ChannelMoments channel_moments(const Tensor& x, int64_t axis);

/// Counts values by the leading bits of their float32 form. Each bin is about 2% wide, so no range
/// need be known in advance.
class Histogram {
 public:
  static constexpr int kDroppedBits = 18;
  static constexpr size_t kBins = size_t{1} << (32 - kDroppedBits);

  struct Bin {
    /// `near` is nearer to zero.
    float near, far;
    uint64_t count;
  };

  void add(const Tensor& x);

  /// The bins of one sign that hold finite values, from zero outwards.
  std::vector<Bin> bins(bool negative) const;
  /// The finite extremes, widened to take in zero.
  float low() const { return low_; }
  float high() const { return high_; }

 private:
  std::vector<uint64_t> counts_ = std::vector<uint64_t>(kBins);
  float low_ = 0, high_ = 0;
};

struct Difference {
  double squared_error = 0, squared_expected = 0;
  float largest_error = 0, largest_expected = 0;

  void add(const Difference& other);
  /// False if an element is NaN or infinite, or a square overflows. The figures then mean nothing.
  bool is_finite() const;
};

/// Takes arithmetic tensors with equally many elements.
Difference difference(const Tensor& expected, const Tensor& actual);

}  // namespace onnxsmith::tensor
