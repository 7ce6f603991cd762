#include "tensor/statistics.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "tensor/recipes.h"
#include "tensor/rounding.h"

namespace onnxsmith::tensor {
namespace {

using doctest::Approx;

Tensor random_floats(const Ints& dims, unsigned seed = 0) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0.5, 2);
  std::vector<float> values(element_count(dims));
  for (float& value : values) value = normal(random);
  return Tensor::copy_of(DType::Float32, dims, std::as_bytes(std::span(values)));
}

TEST_CASE("channel moments agree with plain loops") {
  for (const Ints& dims : {Ints{3, 5, 7}, Ints{2, 19, 33}, Ints{9, 3, 20011}}) {
    const Tensor x = permute(random_floats({dims[1], dims[0], dims[2]}), {1, 0, 2});
    const std::vector<double> values = x.to_doubles();
    for (int64_t axis = 1; axis < 3; ++axis) {
      const int64_t channel = dims[axis] - 1;
      Moments expected;
      for (int64_t i = 0; i < x.size(); ++i) {
        if ((axis == 1 ? i / dims[2] : i) % dims[axis] != channel) continue;
        const auto value = static_cast<float>(values[i]);
        expected.add({value, value, values[i], values[i] * values[i]});
      }
      const ChannelMoments found = channel_moments(x, axis);
      CHECK(found.count == x.size() / dims[axis]);
      CHECK(found.channels[channel].low == expected.low);
      CHECK(found.channels[channel].high == expected.high);
      CHECK(found.channels[channel].sum == Approx(expected.sum));
      CHECK(found.channels[channel].squares == Approx(expected.squares));
    }
  }
}

TEST_CASE("a histogram counts each finite value in its bin") {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Tensor x = random_floats({1003});
  const std::vector<double> values = x.to_doubles();
  Histogram histogram;
  histogram.add(x);
  histogram.add(Tensor::from_doubles(DType::Float32, {3}, {{kInfinity, -kInfinity, std::nan("")}}));
  CHECK(histogram.low() == std::ranges::min(values));
  CHECK(histogram.high() == std::ranges::max(values));
  uint64_t total = 0;
  for (const bool negative : {false, true}) {
    for (const Histogram::Bin& bin : histogram.bins(negative)) {
      const auto is_inside = [&](double value) {
        return std::min(bin.near, bin.far) <= value && value <= std::max(bin.near, bin.far);
      };
      CHECK(bin.count == std::ranges::count_if(values, is_inside));
      total += bin.count;
    }
  }
  CHECK(total == values.size());
}

TEST_CASE("a difference agrees with a plain loop, and tells of what is not finite") {
  const Tensor a = random_floats({600'011}, 1);
  const Tensor b = cast(random_floats({600'011}, 2), DType::Float16);
  const std::vector<double> left = a.to_doubles();
  const std::vector<double> right = b.to_doubles();
  double squares = 0, largest = 0;
  for (size_t i = 0; i < left.size(); ++i) {
    squares += (left[i] - right[i]) * (left[i] - right[i]);
    largest = std::max(largest, std::abs(left[i] - right[i]));
  }
  const Difference found = difference(a, b);
  CHECK(found.is_finite());
  CHECK(found.squared_error == Approx(squares));
  CHECK(found.largest_error == Approx(largest));
  for (const size_t at : {3, 16}) {
    std::vector<double> values(17, 1);
    const Tensor ones = Tensor::from_doubles(DType::Float32, {17}, values);
    values[at] = std::nan("");
    CHECK_FALSE(difference(ones, Tensor::from_doubles(DType::Float32, {17}, values)).is_finite());
  }
}

TEST_CASE("rounded rows are nearest to the matrix, and keep their limits") {
  for (const int64_t columns : {1, 7, 16, 45}) {
    const Tensor matrix = random_floats({6, columns});
    const std::vector<float> weights(columns, 3);
    const RoundedRows rounded = round_rows(matrix, {.pair_limit = 128, .error_weights = weights});
    const std::vector<double> values = matrix.to_doubles();
    const Ints levels = rounded.levels.to_ints();
    for (int64_t row = 0; row < 6; ++row) {
      const double scale = rounded.scales[row];
      double error = 0;
      int64_t reach = 0;
      for (int64_t column = 0, i = row * columns; column < columns; ++column, ++i) {
        CHECK(std::abs(values[i] / scale - levels[i]) < 0.5001);
        error += 3 * (values[i] - levels[i] * scale);
        reach = std::max(reach, std::abs(levels[i]));
        if (column % 2 == 1) reach = std::max(reach, std::abs(levels[i] + levels[i - 1]));
      }
      CHECK((reach >= 126 && reach <= 128));
      CHECK(rounded.weighted_errors[row] == Approx(error).epsilon(1e-4));
    }
  }
}

}  // namespace
}  // namespace onnxsmith::tensor
