#include "quant/smoothing.h"

#include <algorithm>
#include <cmath>

#include "tensor/recipes.h"

namespace onnxsmith::quant {
namespace {

using tensor::ChannelMoments;
using Floats = std::vector<float>;

/// A channel that was quiet in calibration may not stay so: it counts as this share of the widest.
constexpr float kLeastSpread = 1.0F / 256;
constexpr float kLeastOfMedian = 0.5F;
/// So many rows of a part stand for all in the noise of its weights.
constexpr int64_t kSampledRows = 48;
/// The levels of one sign that weights use, on average.
constexpr double kWeightLevels = 100;

/// factors = spread ^ of_input / peak of the weights ^ of_weights
struct Candidate {
  float of_input = 0, of_weights = 0;
  /// Whether a channel's spread is its deviation and not its extreme.
  bool by_deviation = false;
  bool shifts = false;
};

struct WeightSummary {
  /// By input channel.
  std::vector<tensor::Moments> channels;
  struct Row {
    Floats magnitudes;
    std::vector<int32_t> channels;
    /// How many rows it stands for.
    double share;
  };
  std::vector<Row> rows;
};

std::vector<tensor::Moments> moments_by_input(const Layer& layer) {
  std::vector<tensor::Moments> channels(layer.channels());
  for (const Part& part : layer.parts) {
    const Tensor grouped = tensor::reshape(
        part.matrix, {part.groups, part.matrix.size() / part.groups / part.inputs, part.inputs});
    const Tensor by_channel =
        tensor::reshape(tensor::permute(grouped, {0, 2, 1}), {layer.channels(), grouped.dims()[1]});
    // The weights of a convolution lie by output, and those of a product mostly by input.
    const ChannelMoments found = part.groups == 1 && layer.kind != Kind::Product
                                     ? tensor::channel_moments(grouped, 2)
                                     : tensor::channel_moments(by_channel, 0);
    for (size_t i = 0; i < channels.size(); ++i) channels[i].add(found.channels[i]);
  }
  return channels;
}

WeightSummary summarize(const Layer& layer) {
  WeightSummary summary{.channels = moments_by_input(layer)};
  for (const Part& part : layer.parts) {
    const int64_t count = std::min(part.outputs(), kSampledRows);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t index = i * part.outputs() / count;
      WeightSummary::Row row{.magnitudes = to_floats(tensor::slice(part.matrix, 0, index, 1)),
                             .share = static_cast<double>(part.outputs()) / count};
      for (float& element : row.magnitudes) element = std::abs(element);
      for (int64_t column = 0; column < part.columns(); ++column)
        row.channels.push_back(static_cast<int32_t>(part.channel(index, column)));
      summary.rows.push_back(std::move(row));
    }
  }
  return summary;
}

float peak(const tensor::Moments& moments) { return std::max(moments.high, -moments.low); }

double variance(const tensor::Moments& moments, double count) {
  const double mean = moments.sum / count;
  return std::max(moments.squares / count - mean * mean, 0.0);
}

/// Divides by the largest, and raises those that are too small to trust.
void normalize(Floats& values) {
  Floats sorted = values;
  const auto middle = sorted.begin() + std::ssize(sorted) / 2;
  std::ranges::nth_element(sorted, middle);
  const float largest = std::ranges::max(values);
  const float least = std::max(largest * kLeastSpread, *middle * kLeastOfMedian);
  for (float& value : values) value = largest > 0 ? std::max(value, least) / largest : 1;
}

Smoothing fit(const Candidate& candidate, std::span<const ChannelMoments> inputs,
              const Floats& weight_peaks) {
  Smoothing result;
  Floats spreads(weight_peaks.size());
  for (const auto& [channels, count] : inputs) {
    Floats own;
    for (const tensor::Moments& x : channels) {
      const auto centre =
          static_cast<float>(candidate.by_deviation ? x.sum / count : (x.low + x.high) / 2.0);
      if (candidate.shifts) result.shift.push_back(centre);
      if (candidate.by_deviation) {
        own.push_back(std::sqrt(candidate.shifts ? variance(x, count) : x.squares / count));
      } else {
        own.push_back(candidate.shifts ? x.high - centre : peak(x));
      }
    }
    normalize(own);
    for (size_t i = 0; i < own.size(); ++i) spreads[i] = std::max(spreads[i], own[i]);
  }
  for (size_t i = 0; candidate.of_input > 0 && i < spreads.size(); ++i) {
    result.factors.push_back(std::pow(spreads[i], candidate.of_input) /
                             std::pow(weight_peaks[i], candidate.of_weights));
  }
  return result;
}

/// The power of the rounding noise in a layer's outputs, as a share of theirs.
double noise(const Smoothing& smoothing, const ChannelMoments& input, const WeightSummary& weights,
             const Style& style) {
  const size_t count = input.channels.size();
  const Floats factors = smoothing.factors.empty() ? Floats(count, 1) : smoothing.factors;
  double low = 0, high = 0, gain = 0, signal = 0;
  Floats variances(count);
  for (size_t i = 0; i < count; ++i) {
    const tensor::Moments& x = input.channels[i];
    const float shift = smoothing.shift.empty() ? 0 : smoothing.shift[i];
    low = std::min<double>(low, (x.low - shift) / factors[i]);
    high = std::max<double>(high, (x.high - shift) / factors[i]);
    gain += weights.channels[i].squares * factors[i] * factors[i];
    signal += weights.channels[i].squares * variance(x, input.count);
    variances[i] = variance(x, input.count) / factors[i] / factors[i];
  }
  const double step = style.symmetric ? std::max(high, -low) / 127 : (high - low) / 255;
  double power = step * step * gain;

  double widest = 0, own_grids = 0, all_inputs = 0;
  for (const auto& [magnitudes, channels, share] : weights.rows) {
    float largest = 0, seen = 0;
    for (size_t i = 0; i < channels.size(); ++i) {
      largest = std::max(largest, magnitudes[i] * factors[channels[i]]);
      seen += variances[channels[i]];
    }
    widest = std::max<double>(widest, largest);
    own_grids += share * largest * largest * seen;
    all_inputs += share * seen;
  }
  power += (style.per_tensor ? widest * widest * all_inputs : own_grids) /
           (kWeightLevels * kWeightLevels);
  return signal > 0 ? power / signal : 0;
}

std::vector<Candidate> list_candidates(bool may_shift) {
  constexpr std::array<std::array<float, 2>, 7> kPowers = {
      {{0, 0}, {0.25, 0}, {0.5, 0}, {0.75, 0}, {1, 0}, {0.5, 0.5}, {0.75, 0.25}}};
  std::vector<Candidate> candidates;
  for (const bool shifts : {false, true}) {
    if (shifts && !may_shift) continue;
    for (const bool by_deviation : {false, true}) {
      for (const auto& [of_input, of_weights] : kPowers)
        candidates.push_back({of_input, of_weights, by_deviation, shifts});
    }
  }
  return candidates;
}

}  // namespace

std::vector<float> Smoothing::gains() const {
  Floats result = factors;
  for (float& gain : result) gain = 1 / gain;
  return result;
}

std::vector<float> Smoothing::offsets() const {
  Floats result = shift;
  for (size_t i = 0; i < result.size(); ++i) result[i] /= factors.empty() ? -1 : -factors[i];
  return result;
}

std::vector<float> input_peaks(const Layer& layer) {
  Floats peaks;
  for (const tensor::Moments& channel : moments_by_input(layer)) peaks.push_back(peak(channel));
  return peaks;
}

Smoothing choose_smoothing(std::span<const Reader> readers, const Freedom& freedom,
                           const Style& style) {
  std::vector<WeightSummary> weights;
  Floats weight_peaks(readers[0].layer->channels());
  std::array<std::vector<ChannelMoments>, 2> halves;
  std::vector<ChannelMoments> whole;
  for (const auto& [layer, input] : readers) {
    whole.push_back((*input)[0]);
    whole.back().add((*input)[1]);
    if (whole.back().count < 2) return {};
    for (size_t i = 0; i < 2; ++i)
      halves[i].push_back((*input)[i].count > 0 ? (*input)[i] : whole.back());
    weights.push_back(summarize(*layer));
    for (size_t i = 0; i < weight_peaks.size(); ++i)
      weight_peaks[i] = std::max(weight_peaks[i], peak(weights.back().channels[i]));
  }
  normalize(weight_peaks);

  Candidate best;
  double least = std::numeric_limits<double>::infinity();
  for (const Candidate& candidate : list_candidates(freedom.shifts)) {
    double total = 0;
    for (size_t half = 0; half < 2; ++half) {
      const Smoothing fitted = fit(candidate, halves[half], weight_peaks);
      for (size_t i = 0; i < readers.size(); ++i)
        total += noise(fitted, halves[1 - half][i], weights[i], style);
    }
    if (candidate.of_input > 0) total *= freedom.least_gain;
    if (candidate.shifts) total *= freedom.least_gain;
    if (!(total < least)) continue;
    least = total;
    best = candidate;
  }
  return fit(best, whole, weight_peaks);
}

}  // namespace onnxsmith::quant
