#include "quant/ranges.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace onnxsmith::quant {
namespace {

using Bins = std::vector<tensor::Histogram::Bin>;

constexpr float kLeastScale = 1e-15F;

/// The magnitude beyond which at most `allowed` values lie.
float cut_tail(const Bins& bins, double allowed) {
  for (auto bin = bins.rbegin(); bin != bins.rend(); ++bin) {
    allowed -= static_cast<double>(bin->count);
    if (allowed < 0) return std::abs(bin->far);
  }
  return 0;
}

/// The squared error of rounding one sign's values to multiples of `step`, up to `reach`.
double squared_error(const Bins& bins, double step, double reach) {
  double sum = 0;
  for (const auto& [near, far, count] : bins) {
    const double x = std::abs(double{near} + far) / 2;
    const double rounding = x < step / 2 ? x * x : step * step / 12;
    sum += static_cast<double>(count) * (x > reach ? (x - reach) * (x - reach) : rounding);
  }
  return sum;
}

Grid least_error(const tensor::Histogram& histogram, bool symmetric) {
  constexpr int kSteps = 64;
  constexpr float kShrink = 0.95F;
  const Bins below = histogram.bins(true);
  const Bins above = histogram.bins(false);
  float low = histogram.low();
  float high = histogram.high();
  if (symmetric) low = -(high = std::max(high, -low));
  double least = std::numeric_limits<double>::infinity();
  const auto attempt = [&](float new_low, float new_high) {
    const double step = make_grid(new_low, new_high, symmetric).scale;
    const double error =
        squared_error(below, step, -new_low) + squared_error(above, step, new_high);
    if (error >= least) return;
    least = error;
    low = new_low;
    high = new_high;
  };

  const auto shrink = [&](float low_factor, float high_factor) {
    float new_low = low;
    float new_high = high;
    for (int i = 0; i < kSteps; ++i, new_low *= low_factor, new_high *= high_factor)
      attempt(new_low, new_high);
  };
  if (symmetric) {
    shrink(kShrink, kShrink);
  } else {
    shrink(1, kShrink);
    shrink(kShrink, 1);
  }
  return make_grid(low, high, symmetric);
}

Grid fit_grid(const tensor::Histogram& histogram, Ranges ranges, const Options& options) {
  const bool symmetric = options.style.symmetric;
  // A tensor that was all zeros tells nothing of its scale.
  if (histogram.low() == histogram.high()) return make_grid(0, 1, symmetric);
  if (ranges == Ranges::LeastError) return least_error(histogram, symmetric);
  if (ranges == Ranges::Percentile) {
    const Bins below = histogram.bins(true);
    const Bins above = histogram.bins(false);
    double total = 0;
    for (const Bins* bins : {&below, &above}) {
      for (const auto& bin : *bins) total += bin.near != 0 ? static_cast<double>(bin.count) : 0;
    }
    const double allowed = total * (1 - options.percentile / 100);
    return make_grid(-cut_tail(below, allowed), cut_tail(above, allowed), symmetric);
  }
  return make_grid(histogram.low(), histogram.high(), symmetric);
}

/// New inputs will pass the range of few values, and clipping one then costs more than a coarser
/// grid does. This balances the two for a tail that falls by e in a tenth of the range.
float headroom(double count) { return 1 + std::clamp(0.1 * std::log(65536 / count), 0.0, 0.25); }

}  // namespace

Grid make_grid(float low, float high, bool symmetric) {
  low = std::min(low, 0.0F);
  high = std::max(high, 0.0F);
  if (symmetric) return {.scale = std::max({high / 127, -low / 127, kLeastScale})};
  const float scale = std::max(high / 255 - low / 255, kLeastScale);
  return {scale, static_cast<int>(std::lround(-low / scale))};
}

Grid choose_grid(const tensor::Histogram& histogram, double count, Ranges ranges,
                 const Options& options) {
  Grid grid = fit_grid(histogram, ranges, options);
  if (!options.ranges) grid.scale *= headroom(count);
  return grid;
}

}  // namespace onnxsmith::quant
