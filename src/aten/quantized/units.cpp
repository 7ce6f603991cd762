#include "aten/quantized/units.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "aten/lowerings/quantized/grid.h"
#include "emit/arithmetic.h"
#include "ops/arguments.h"
#include "tensor/recipes.h"

namespace onnxsmith::aten {
namespace {

using ir::Node;
using Numbers = std::vector<double>;

/// The rest of int32 is left for the sum of products.
constexpr double kLargestBias = 1 << 30;
/// In steps of the layer's output.
constexpr double kMostBiasError = 0.25;
/// Training divides by a batch norm's factor, which the batch norm then applies again.
constexpr double kNearlyOne = 1e-5;
constexpr size_t kLongestTail = 4;

/// Transpose(DequantizeLinear(w)) -> DequantizeLinear(w^T)
void transpose_codes(Node& transpose) {
  const Node* stored = stored_weight(transpose.input(0));
  const Ints order = transpose.attributes.integers("perm");
  if (stored == nullptr || order.empty()) return;
  Builder b(transpose);
  Grid grid = grid_of(*stored);
  if (grid.axis) grid.axis = std::ranges::find(order, *grid.axis) - order.begin();
  const Value* codes = stored->input(0);
  Value* moved = b.model().new_constant(tensor::permute(*codes->constant(), order), codes->name);
  transpose.output()->replace_with(dequantize(b, moved, grid));
}

bool is_layer(const Node& node) {
  using enum Op;
  return node.is(Conv) || node.is(ConvTranspose) || node.is(Gemm) || node.is(MatMul);
}

bool keeps_grid(const Node& node) {
  using enum Op;
  constexpr std::array kKeeping = {Flatten, MaxPool, Relu,      Reshape,
                                   Slice,   Squeeze, Transpose, Unsqueeze};
  return std::ranges::count(kKeeping, node.op()) > 0;
}

/// Training leaves the result of a pool or a reshape on its input's grid, and does not say so.
void requantize_input(const Node& layer) {
  if (stored_weight(layer.input(1)) == nullptr) return;
  std::vector<Node*> chain;
  Value* value = layer.input(0);
  while (value->index() == 0 && value->producer() != nullptr && keeps_grid(*value->producer())) {
    chain.push_back(value->producer());
    value = chain.back()->input(0);
  }
  const Node* source = value->producer(Op::DequantizeLinear);
  if (source == nullptr || source->input(1)->rank() != 0 || source->input(2) == nullptr ||
      stored_weight(value) != nullptr) {
    return;
  }
  const Grid grid = grid_of(*source);
  for (const Node* node : chain) {
    Builder b(node->next() != nullptr ? *node->next() : node->graph().end());
    b.set_origin(node->origin);
    const std::vector<ir::Use> readers = node->output()->uses();
    Value* codes = quantize(b, node->output(), grid, full_range(grid.zero_point->dtype()));
    Value* again = dequantize(b, codes, grid);
    for (const ir::Use& use : readers) {
      if (!use.node->is(Op::QuantizeLinear)) use.node->set_input(use.index, again);
    }
  }
}

bool has_one_reader(const Value& value) {
  return std::ranges::count_if(value.uses(),
                               [](const ir::Use& use) { return !use.node->is(Op::Shape); }) == 1;
}

std::optional<double> single_scale(const Node* node) {
  const Tensor* scale = node != nullptr ? node->input(1)->constant() : nullptr;
  if (scale == nullptr || scale->size() != 1) return std::nullopt;
  return scale->to_doubles()[0];
}

/// Where a layer's output channels lie.
struct Channels {
  explicit Channels(const Node& layer) {
    const bool is_matrix = layer.is(Op::MatMul) || layer.is(Op::Gemm);
    later_axes = is_matrix ? 0 : layer.output()->rank() - 2;
    count = layer.output()->dim(-1 - later_axes).constant().value_or(0);
    const bool by_rows = layer.is(Op::Conv) || layer.attributes.integer("transB", 0) != 0;
    weight_axis = by_rows ? 0 : 1;
  }

  int64_t count = 0, later_axes = 0, weight_axis = 0;
};

/// The map y * factor + shift that follows a layer's products, for each channel.
class Affine {
 public:
  Affine(Builder& b, const Channels& channels)
      : b_(b), channels_(channels), factor_(channels.count, 1), shift_(channels.count, 0) {}

  /// False if the node is no such map.
  bool follow(const Node& node) {
    if (is_layer(node)) return node.input(2) == nullptr || apply(Op::Add, vector(node.input(2)));
    if (!node.is(Op::BatchNormalization)) return apply(node.op(), broadcast(node));
    Numbers deviation = vector(node.input(4));
    for (double& x : deviation) x = std::sqrt(x + node.attributes.real("epsilon", 1e-5F));
    return node.output()->rank() == channels_.later_axes + 2 &&
           apply(Op::Sub, vector(node.input(3))) && apply(Op::Div, deviation) &&
           apply(Op::Mul, vector(node.input(1))) && apply(Op::Add, vector(node.input(2)));
  }

  bool only_shifts() const {
    return std::ranges::all_of(factor_, [](double x) { return std::fabs(x - 1) < kNearlyOne; });
  }
  const Numbers& shift() const { return shift_; }

 private:
  Numbers vector(Value* value) const {
    const auto known = constant_result(b_, value);
    return known && known->rank() == 1 ? known->to_doubles() : Numbers();
  }

  Numbers broadcast(const Node& node) const {
    const auto known = constant_result(b_, node.input(1));
    const int64_t axis = known ? known->rank() - 1 - channels_.later_axes : -1;
    const bool fits = axis >= 0 && known->dims()[axis] == known->size() &&
                      node.output()->rank() == node.input(0)->rank();
    return fits ? known->to_doubles() : Numbers();
  }

  bool apply(Op op, const Numbers& operand) {
    if (operand.size() != shift_.size()) return false;
    for (size_t i = 0; i < operand.size(); ++i) {
      if (op == Op::Add || op == Op::Sub) {
        shift_[i] += op == Op::Add ? operand[i] : -operand[i];
      } else {
        const double factor = op == Op::Mul ? operand[i] : 1 / operand[i];
        factor_[i] *= factor;
        shift_[i] *= factor;
      }
    }
    return true;
  }

  Builder& b_;
  const Channels& channels_;
  Numbers factor_, shift_;
};

/// The layer and the nodes after it that lead to `value`, in order. Empty if there is none.
std::vector<Node*> layer_behind(const Value* value) {
  using enum Op;
  std::vector<Node*> chain;
  while (value->producer() != nullptr && has_one_reader(*value) && chain.size() <= kLongestTail) {
    Node* node = value->producer();
    chain.insert(chain.begin(), node);
    if (is_layer(*node)) return chain;
    if (!node->is(Add) && !node->is(Div) && !node->is(BatchNormalization)) break;
    value = node->input(0);
  }
  return {};
}

/// The scale of the integer sums: one, or one for each channel. Empty if the layer has none.
Numbers sum_scales(const Node& layer, const Channels& channels) {
  const auto of_input = single_scale(layer.input(0)->producer(Op::DequantizeLinear));
  const Node* weight = stored_weight(layer.input(1));
  if (!of_input || weight == nullptr || layer.attributes.real("alpha", 1) != 1 ||
      layer.attributes.real("beta", 1) != 1 ||
      (layer.is(Op::MatMul) && layer.input(1)->rank() != 2)) {
    return {};
  }
  const Grid grid = grid_of(*weight);
  Numbers scales = grid.scale->constant()->to_doubles();
  if (grid.axis && (*grid.axis != channels.weight_axis || std::ssize(scales) != channels.count)) {
    return {};
  }
  for (double& scale : scales) scale = static_cast<float>(scale * *of_input);
  return scales;
}

/// Null if int32 cannot hold the bias well.
Value* integer_bias(Builder& b, const Numbers& bias, const Numbers& scales, double output_scale) {
  Numbers codes;
  for (size_t i = 0; i < bias.size(); ++i) {
    const double scale = scales[i % scales.size()];
    codes.push_back(std::nearbyint(bias[i] / scale));
    const bool fits = std::fabs(codes[i]) <= kLargestBias &&
                      std::fabs(codes[i] * scale - bias[i]) <= kMostBiasError * output_scale;
    if (!fits) return nullptr;
  }
  const bool per_channel = scales.size() > 1;
  Grid grid = {b.constant(Tensor::from_doubles(
      DType::Float32, per_channel ? Ints{std::ssize(scales)} : Ints{}, scales))};
  if (per_channel) grid.axis = 0;
  const std::string module = b.origin() ? b.origin()->module : "";
  const Tensor stored = Tensor::from_doubles(DType::Int32, {std::ssize(codes)}, codes);
  return dequantize(b, b.model().new_constant(stored, module.empty() ? "" : module + ".bias"),
                    grid);
}

void store_bias(Node& quantizer) {
  Value* result = quantizer.input(0);
  if (result->producer(Op::Relu) != nullptr || result->producer(Op::Clip) != nullptr) {
    if (!has_one_reader(*result)) return;
    result = result->producer()->input(0);
  }
  const auto output_scale = single_scale(&quantizer);
  const std::vector<Node*> chain = layer_behind(result);
  if (!output_scale || chain.empty() || !result->has_shape() || result->rank() == 0) return;
  const Node& layer = *chain.front();
  const Channels channels(layer);
  const Numbers scales = sum_scales(layer, channels);
  if (scales.empty() || channels.count == 0) return;
  Builder b(*chain.back());
  b.set_origin(layer.origin);
  Affine affine(b, channels);
  for (const Node* node : chain) {
    if (!affine.follow(*node)) return;
  }
  if (!affine.only_shifts() || (chain.size() == 1 && layer.input(2) == nullptr)) return;

  Value* bias = integer_bias(b, affine.shift(), scales, *output_scale);
  if (bias != nullptr && !layer.is(Op::MatMul)) {
    result->replace_with(b.copy(layer, {layer.input(0), layer.input(1), bias})[0]);
    return;
  }
  // Inside of the layer, a runtime would make a float bias an integer itself, and overflow.
  if (bias == nullptr) {
    Ints dims(1 + channels.later_axes, 1);
    dims[0] = channels.count;
    bias = b.constant(Tensor::from_doubles(DType::Float32, dims, affine.shift()));
  }
  Values operands = {layer.input(0), layer.input(1)};
  if (layer.is(Op::Gemm)) {
    operands.push_back(b.constant(
        Tensor::from_doubles(DType::Float32, {channels.count}, Numbers(channels.count, 0))));
  }
  result->replace_with(add(b, b.copy(layer, operands)[0], bias));
}

/// An integer Gemm takes no float bias, and one whose result stays a float needs it exactly.
void add_bias_apart(Node& gemm) {
  constexpr int kFirstWithoutBias = 11;
  Value* bias = gemm.input(2);
  if (bias == nullptr || bias->constant() == nullptr || gemm.opset() < kFirstWithoutBias ||
      stored_weight(gemm.input(1)) == nullptr || sum_scales(gemm, Channels(gemm)).empty()) {
    return;
  }
  Builder b(gemm);
  Value* product = b.copy(gemm, {gemm.input(0), gemm.input(1)})[0];
  gemm.output()->replace_with(add(b, product, bias));
}

}  // namespace

void finish_quantized_layers(ir::Model& model) {
  for (Node* node : ir::all_nodes(model.graph())) {
    if (node->is(Op::Transpose)) transpose_codes(*node);
    if (is_layer(*node)) requantize_input(*node);
    if (node->is(Op::QuantizeLinear)) store_bias(*node);
  }
  for (Node* node : ir::all_nodes(model.graph())) {
    if (node->is(Op::Gemm) && !node->output()->unused()) add_bias_apart(*node);
  }
}

}  // namespace onnxsmith::aten
