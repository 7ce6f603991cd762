// Scales and shifts, into the weight and bias of the layer before or after them.
#include <algorithm>
#include <cmath>

#include "opt/algebra/formula.h"
#include "opt/algebra/layers.h"
#include "tensor/recipes.h"

namespace onnxsmith::opt::algebra {
namespace {

constexpr std::string_view kNotPerChannel =
    "the constant varies along another axis than the channels";
constexpr std::string_view kBiasIsNotConstant = "the bias is not a constant for each channel";
constexpr std::string_view kOutOfRange = "the new weight or bias could leave the range of its type";

constexpr size_t kLongestPath = 6;
/// Each scaled output rebuilds the whole Split.
constexpr size_t kMostSplitOutputs = 16;
/// What the copies of one shared weight may add to the file.
constexpr uint64_t kMostCopiedBytes = 2 << 20;
/// A shift of the input costs a pass over the weight.
constexpr int64_t kLargestSummedWeight = 1 << 20;

/// Why the layer's weight cannot be multiplied by `factors`; empty if it can.
std::string_view obstacle_to_scaling(const Layer& layer, const Node& step, const Doubles& factors) {
  if (!Weight::of(layer)) return "the weight is not constant";
  if (!is_moderate(factors, layer.output()->dtype())) return kOutOfRange;
  // A BatchNormalization is a second set of weights, which pays for a copy.
  const Value* weight = layer.weight();
  if (weight != nullptr && !step.is(Op::BatchNormalization) &&
      weight->uses().size() - 1 > kMostCopiedBytes / weight->constant()->byte_size()) {
    return "the weight is shared and too large to copy";
  }
  return {};
}

bool fits(const Doubles& values, const Layer& layer) {
  return magnitude(values) <= highest(layer.output()->dtype());
}

/// Turns a step after `node` into the same step before it, if there is one.
bool move_before(const Node& node, Affine& affine) {
  Value* x = node.input(0);
  if (x == nullptr || !x->has_shape() || !has_one_output(node)) return false;
  const bool uniform = affine.scale.size() == 1 && affine.shift.size() == 1;
  const auto per_channel = [&] {
    return affine.scale.rank() > 2 && affine.scale.size() == affine.scale.dims()[1];
  };
  const auto positive = [&] {
    const Doubles factors = affine.scale.to_doubles();
    return std::all_of(factors.begin(), factors.end(), [](double factor) { return factor > 0; });
  };
  switch (node.op()) {
    case Op::Transpose: {
      const auto order = ops::permutation(node);
      if (!order) return false;
      Ints inverse(order->size());
      for (size_t i = 0; i < order->size(); ++i) inverse.at((*order)[i]) = static_cast<int64_t>(i);
      affine.scale = tensor::permute(affine.scale, inverse);
      affine.shift = tensor::permute(affine.shift, inverse);
      break;
    }
    case Op::Flatten:
    case Op::Reshape:
    case Op::Squeeze:
    case Op::Unsqueeze:
      if (!uniform) return false;
      affine.scale = tensor::reshape(affine.scale, Ints(x->rank(), 1));
      affine.shift = tensor::reshape(affine.shift, Ints(x->rank(), 1));
      break;
    case Op::AveragePool:
    case Op::GlobalAveragePool:
      if (affine.shifts || !per_channel()) return false;
      break;
    case Op::MaxPool:
    case Op::GlobalMaxPool:
      if (affine.shifts || !per_channel() || !positive()) return false;
      break;
    case Op::Relu:
    case Op::LeakyRelu:
      if (affine.shifts || !positive()) return false;
      break;
    default:
      return false;
  }
  affine.x = x;
  return true;
}

/// For a uniform scale on one output of a Split: that scale on its channels, and 1 on the others.
std::optional<Coefficients> through_split(const Affine& affine, const Layer& layer) {
  const auto split = ops::as_split(*affine.x->producer());
  const auto sizes = split ? sym::constants(split->sizes) : std::nullopt;
  if (!sizes || split->axis != layer.axis || affine.shifts || affine.scale.size() != 1) {
    return std::nullopt;
  }
  Coefficients all{.shift = Doubles(layer.channels, 0)};
  for (size_t i = 0; i < sizes->size(); ++i) {
    const double factor = i == affine.x->index() ? affine.scale.to_doubles().front() : 1;
    all.scale.insert(all.scale.end(), std::clamp<int64_t>((*sizes)[i], 0, layer.channels), factor);
  }
  return std::ssize(all.scale) == layer.channels ? std::optional(all) : std::nullopt;
}

/// Whether merging would only write the same nodes again.
bool gains_nothing(const Layer& layer, const Node& step, const Affine& affine) {
  if (!affine.shifts) return false;
  if (!takes_bias(*layer.node)) return true;
  return layer.node->is(Op::MatMul) && layer.bias_node == nullptr &&
         !step.is(Op::BatchNormalization);
}

Outcome merge_into_layer(Builder& b, Node& node) {
  auto affine = as_affine(&node);
  if (!affine) return no_match();
  std::vector<const Node*> path;
  while (path.size() < kLongestPath && affine->x->only_reader() && affine->x->producer()) {
    const Node* between = affine->x->producer();
    if (!move_before(*between, *affine)) break;
    path.push_back(between);
  }
  Node* split = sole_producer(affine->x, Op::Split);
  if (split != nullptr && split->outputs().size() > kMostSplitOutputs) return no_match();
  const auto layer = producing_layer(split != nullptr ? split->input(0) : affine->x);
  if (!layer || &layer->node->graph() != &node.graph() || gains_nothing(*layer, node, *affine)) {
    return no_match();
  }
  if (layer->output()->only_reader() == nullptr)
    return refuse("something else reads the layer's result");
  if (is_dequantized(layer->weight())) return refuse(kWeightIsDequantized);
  const auto step = split != nullptr ? through_split(*affine, *layer)
                                     : along_axis(*affine, layer->axis, layer->channels);
  if (!step) return refuse(kNotPerChannel);

  std::optional<Tensor> weight;
  if (affine->scales) {
    const std::string_view obstacle = obstacle_to_scaling(*layer, node, step->scale);
    if (!obstacle.empty()) return refuse(obstacle);
    weight = Weight::of(*layer)->with_outputs_scaled(step->scale);
  }
  std::optional<Doubles> bias;
  if (affine->shifts || layer->bias() != nullptr) {
    bias = bias_values(*layer);
    if (!bias) return refuse(kBiasIsNotConstant);
    for (size_t i = 0; i < bias->size(); ++i)
      (*bias)[i] = (*bias)[i] * step->scale[i] + step->shift[i];
    if (!fits(*bias, *layer)) return refuse(kOutOfRange);
  }

  // The readers of the Split's other outputs may come before this node.
  Builder early(split != nullptr ? *split : node);
  Value* result = rebuild(early, *layer, layer->node->input(0), weight, bias);
  const auto copy_onto = [](Builder& builder, const Node& old, Value* x) {
    Values inputs = old.inputs();
    inputs[0] = x;
    return builder.copy(old, inputs);
  };
  Outcome outcome;
  if (split != nullptr) {
    const Values parts = copy_onto(early, *split, result);
    result = parts[affine->x->index()];
    for (size_t i = 0; i < parts.size(); ++i) {
      if (parts[i] != nullptr && parts[i] != result)
        outcome.patch.push_back({split->output(i), parts[i]});
    }
  }
  for (auto between = path.rbegin(); between != path.rend(); ++between) {
    result = copy_onto(b, **between, result).front();
  }
  outcome.patch.push_back({node.output(), result});
  return outcome;
}

/// Whether each output sums the whole kernel over real inputs, so that a shift adds the same to
/// all.
bool reads_no_padding(const Node& node) {
  if (node.is(Op::ConvTranspose)) return false;
  const Ints pads = node.attributes.integers("pads");
  return !node.attributes.text("auto_pad", "NOTSET").starts_with("SAME") &&
         std::all_of(pads.begin(), pads.end(), [](int64_t width) { return width == 0; });
}

/// Why a shift of the layer's input cannot go into its bias; empty if it can.
std::string_view obstacle_to_shifting(const Layer& layer, const Doubles& shift) {
  if (!reads_no_padding(*layer.node)) return "the padding is not shifted";
  if (!bias_values(layer)) return kBiasIsNotConstant;
  // The shift may be what centres the input, which the products would then have to cancel.
  if (magnitude(shift) > 16 || bits(layer.output()->dtype()) < 32) {
    return "the sums would lose precision";
  }
  if (layer.weight()->constant()->size() > kLargestSummedWeight)
    return "the weight is too large to sum";
  return {};
}

Outcome merge_into_next_layer(Builder& b, Node& node) {
  const Value* x = node.input(0);
  const auto affine = x->only_reader() != nullptr ? as_affine(x->producer()) : std::nullopt;
  const auto layer = affine ? as_layer_with_bias(node) : std::nullopt;
  const auto weight = layer ? Weight::of(*layer) : std::nullopt;
  if (!weight || x->rank() == 0 || ends_formula(*x->producer())) return no_match();
  if (affine->shifts && node.is(Op::MatMul) && layer->bias_node == nullptr) return no_match();

  const bool transposed = node.attributes.integer("transA", 0) != 0;
  const int64_t axis = node.is(Op::MatMul) ? x->rank() - 1 : (transposed ? 0 : 1);
  const int64_t channels = weight->input_channels();
  if (affine->x->dim(axis) != x->dim(axis)) return refuse(kNotPerChannel);
  const auto step = along_axis(*affine, axis, channels);
  if (!step) return refuse(kNotPerChannel);

  std::optional<Tensor> scaled;
  if (affine->scales) {
    const std::string_view obstacle = obstacle_to_scaling(*layer, *x->producer(), step->scale);
    if (!obstacle.empty()) return refuse(obstacle);
    scaled = weight->with_inputs_scaled(step->scale);
  }
  std::optional<Doubles> bias;
  if (affine->shifts) {
    const std::string_view obstacle = obstacle_to_shifting(*layer, step->shift);
    if (!obstacle.empty()) return refuse(obstacle);
    bias = bias_values(*layer);
    const Doubles response = weight->response(step->shift);
    const double alpha = node.attributes.real("alpha", 1);
    for (size_t i = 0; i < bias->size(); ++i) (*bias)[i] += alpha * response[i];
    if (!fits(*bias, *layer)) return refuse(kOutOfRange);
  }
  return {.patch = {{layer->output(), rebuild(b, *layer, affine->x, scaled, bias)}}};
}

Outcome merge_into_batch_norm(Builder& b, Node& node) {
  const Value* x = node.input(0);
  const auto affine = x->only_reader() != nullptr ? as_affine(x->producer()) : std::nullopt;
  if (!affine || !as_affine(&node) || affine->x->dim(1) != x->dim(1)) return no_match();
  if (has_narrow_parameters(node)) return refuse("the parameters' type is too narrow");
  Doubles scale = node.input(1)->constant()->to_doubles();
  Doubles mean = node.input(3)->constant()->to_doubles();
  const auto step = along_axis(*affine, 1, std::ssize(scale));
  if (!step) return refuse(kNotPerChannel);
  for (size_t i = 0; i < scale.size(); ++i) {
    scale[i] *= step->scale[i];
    mean[i] = (mean[i] - step->shift[i]) / step->scale[i];
  }
  if (!is_moderate(step->scale, x->dtype()) ||
      std::max(magnitude(scale), magnitude(mean)) > highest(x->dtype())) {
    return refuse(kOutOfRange);
  }
  const auto like = [&](size_t input, const Doubles& values) {
    const Value* old = node.input(input);
    return b.model().new_constant(Tensor::from_doubles(old->dtype(), {std::ssize(values)}, values),
                                  old->name);
  };
  return replace(
      node, b.copy(node, {affine->x, like(1, scale), node.input(2), like(3, mean), node.input(4)}));
}

Outcome drop_zero_bias(Builder& b, Node& node) {
  const size_t slot = node.is(Op::QLinearConv) ? 8 : 2;
  const Value* bias = node.input(slot);
  if (bias == nullptr || !bias->constant() || bias->constant()->uniform_value() != 0)
    return no_match();
  if (node.is(Op::Gemm) && b.opset() < 11) return refuse("before opset 11 Gemm needs a bias");
  return replace(node, b.copy(node, Values(node.inputs().begin(), node.inputs().begin() + slot)));
}

}  // namespace

void add_folding_rules(Rules& rules) {
  constexpr Exactness kRounding = Exactness::Rounding;
  rules.insert(rules.end(), {{"merge_batch_norm_into_layer",
                              "BatchNormalization(Conv(x, w, b)) -> Conv(x, w', b'); also "
                              "ConvTranspose, Gemm, MatMul, norms",
                              kRounding,
                              {Op::BatchNormalization},
                              merge_into_layer},
                             {"merge_scale_into_layer",
                              "Conv(x, w, b) * c -> Conv(x, w * c, b * c), and the other layers",
                              kRounding,
                              {Op::Mul, Op::Div, Op::Neg},
                              merge_into_layer},
                             {"merge_shift_into_layer",
                              "Conv(x, w, b) + c -> Conv(x, w, b + c), and the other layers",
                              kRounding,
                              {Op::Add, Op::Sub},
                              merge_into_layer},
                             {"merge_into_next_layer",
                              "Conv(x * c + d, w, b) -> Conv(x, w', b'), and the other layers",
                              kRounding,
                              {Op::Conv, Op::ConvTranspose, Op::Gemm, Op::MatMul},
                              merge_into_next_layer},
                             {"merge_into_batch_norm",
                              "BatchNormalization(x * c + d) -> BatchNormalization(x)",
                              kRounding,
                              {Op::BatchNormalization},
                              merge_into_batch_norm},
                             {"drop_zero_bias",
                              "Conv(x, w, 0) -> Conv(x, w), and the other layers",
                              Exactness::Exact,
                              {Op::Conv, Op::ConvTranspose, Op::Gemm, Op::QLinearConv},
                              drop_zero_bias}});
}

}  // namespace onnxsmith::opt::algebra
