#include "quant/weights.h"

#include <algorithm>
#include <cmath>

#include "tensor/recipes.h"
#include "tensor/rounding.h"

namespace onnxsmith::quant {
namespace {

/// Before VNNI, x86 adds two neighbouring products of uint8 and int8 in 16 bits, and saturates.
/// 255 * 128 fits. Bounding those pairs leaves weights about 1.5 times the levels of 7 bits.
constexpr int kPairLimit = 128;
/// Leaves half of an int32 to the sum of the products.
constexpr float kMostBiasLevel = 1 << 30;

tensor::RowRounding rounding_for(const Layer& layer, const Part& part, Form form,
                                 const Style& style) {
  if (form == Form::Weights4) return {.limit = 7, .block = kWeightBlock, .least_error = true};
  const bool is_depthwise = part.inputs == 1 && part.groups == part.outputs() && part.groups > 1;
  if (form == Form::Weights8 || style.full_range || is_depthwise || layer.kind == Kind::Table)
    return {};
  // Kernels differ in how they pair an odd number of channels across taps.
  if (part.inputs % 2 == 1 && part.columns() > part.inputs) return {.limit = kPairLimit / 2};
  return {.pair_limit = kPairLimit};
}

/// The mean of what each column multiplies, for each group.
std::vector<float> column_means(const Part& part, const std::vector<float>& means) {
  std::vector<float> result;
  for (int64_t row = 0; row < part.outputs(); row += part.outputs() / part.groups) {
    for (int64_t column = 0; column < part.columns(); ++column)
      result.push_back(means[part.channel(row, column)]);
  }
  return result;
}

/// So that each bias fits an int32, whichever range the input gets.
std::vector<float> least_scales(const std::vector<float>& bias, const Observed& input) {
  const float finest = std::ranges::min(input.grids, {}, &Grid::scale).scale;
  std::vector<float> scales;
  for (const float element : bias) scales.push_back(std::abs(element) / finest / kMostBiasLevel);
  return scales;
}

Tensor evaluated(const Tensor& tensor) {
  return Tensor::view(tensor.dtype(), tensor.dims(), tensor.bytes());
}

Tensor pack_nibbles(const Tensor& levels) {
  const Buffer buffer = levels.bytes();
  std::string packed((buffer.bytes.size() + 1) / 2, '\0');
  for (size_t i = 0; i < buffer.bytes.size(); ++i) {
    const int nibble = std::to_integer<int>(buffer.bytes[i]) & 0xf;
    packed[i / 2] = static_cast<char>(packed[i / 2] | nibble << i % 2 * 4);
  }
  return Tensor::view(DType::Int4, levels.dims(), Buffer::own(std::move(packed)));
}

IntegerWeights round_weights(const ir::Node& node, const Layer& layer, const Part& part,
                             const LayerInput& input, Form form, const Options& options) {
  const bool rounds_input = form == Form::Static;
  // In an all-integer file, a MatMul's bias is a node with a grid of its own.
  const bool takes_bias = layer.kind != Kind::Table && (rounds_input || !part.bias.empty()) &&
                          !(options.style.all_integer && node.is(ir::Op::MatMul));
  IntegerWeights result{.bias = part.bias};
  if (takes_bias) result.bias.resize(part.outputs());
  const auto& [shift, factors] = input.smoothing;
  if (!shift.empty()) {
    const auto rows = tensor::channel_moments(evaluated(scale_inputs(part, shift)), 0).channels;
    for (size_t row = 0; row < rows.size(); ++row) result.bias[row] += rows[row].sum;
  }
  const Tensor matrix = factors.empty() ? part.matrix : scale_inputs(part, factors);

  tensor::RowRounding rounding = rounding_for(layer, part, form, options.style);
  std::vector<float> means, floors;
  // A transposed convolution's taps each reach only some outputs.
  if (options.correct_bias && takes_bias && layer.kind != Kind::Transposed)
    means = column_means(part, input.means);
  if (rounds_input) floors = least_scales(result.bias, input.observed);
  rounding.error_weights = means;
  rounding.least_scales = floors;
  tensor::RoundedRows rounded = tensor::round_rows(matrix, rounding);
  if (options.style.per_tensor) {
    floors.assign(part.outputs(), std::ranges::max(rounded.scales));
    rounding.least_scales = floors;
    rounded = tensor::round_rows(matrix, rounding);
  }
  for (size_t row = 0; row < result.bias.size(); ++row)
    result.bias[row] += rounded.weighted_errors[row];

  result.levels = evaluated(layer.kind == Kind::Product ? tensor::permute(rounded.levels, {1, 0})
                                                        : as_weights(node, rounded.levels));
  result.scales = float_vector(rounded.scales);
  if (form == Form::Weights4) {
    const Ints by_output = {part.outputs(), result.scales.size() / part.outputs()};
    result.scales = tensor::permute(tensor::reshape(result.scales, by_output), {1, 0});
    result.levels = pack_nibbles(result.levels);
  } else if (options.style.per_tensor) {
    result.scales = tensor::reshape(tensor::slice(result.scales, 0, 0, 1), {});
  }
  return result;
}

}  // namespace

const IntegerWeights& WeightCache::get(size_t layer, const Part& part, Form form) {
  // The two differ only in where the input's range comes from.
  if (form == Form::Dynamic) form = Form::Static;
  const auto [place, is_new] = rounded_.try_emplace({part.node, form});
  if (is_new) {
    place->second = round_weights(calibration_.model->node(part.node), calibration_.layers[layer],
                                  part, calibration_.inputs[layer], form, options_);
  }
  return place->second;
}

}  // namespace onnxsmith::quant
