#include "opt/algebra/layers.h"

#include <algorithm>

#include "emit/floats.h"
#include "opt/algebra/formula.h"
#include "tensor/recipes.h"

namespace onnxsmith::opt::algebra {
namespace {

/// Bounds the vectors that rules make, whatever sizes a file claims.
constexpr int64_t kMostChannels = 1 << 22;

std::optional<int64_t> channel_axis(const Node& node) {
  const Value* output = node.output();
  switch (node.op()) {
    case Op::Conv:
    case Op::ConvTranspose:
      return output->rank() >= 2 ? std::optional<int64_t>(1) : std::nullopt;
    case Op::Gemm:
      // From opset 29 on it takes any rank, but rules take it for a product of matrices.
      return output->rank() == 2 ? std::optional<int64_t>(1) : std::nullopt;
    case Op::MatMul: {
      const Value* weight = node.input(1);
      if (!weight->has_shape() || weight->rank() != 2 || output->rank() == 0) return std::nullopt;
      return output->rank() - 1;
    }
    default: {
      const auto axes = parameter_axes(node);
      if (!axes || axes->second != axes->first + 1) return std::nullopt;
      return axes->first;
    }
  }
}

Tensor vector_of(const Doubles& values, DType dtype) {
  return Tensor::from_doubles(dtype, {std::ssize(values)}, values);
}

}  // namespace

Value* Layer::bias() const {
  if (bias_node == nullptr) return node->input(2);
  return bias_node->input(bias_node->input(0) == node->output() ? 1 : 0);
}

std::optional<Layer> as_layer(Node& node) {
  const Value* output = node.output();
  if (!has_one_output(node) || !output->has_shape() || !is_float(output->dtype()) ||
      has_narrow_parameters(node)) {
    return std::nullopt;
  }
  const auto axis = channel_axis(node);
  const int64_t channels = axis ? output->dim(*axis).constant().value_or(0) : 0;
  if (channels <= 0 || channels > kMostChannels) return std::nullopt;
  return Layer{.node = &node, .axis = *axis, .channels = channels};
}

std::optional<Layer> as_layer_with_bias(Node& node) {
  const auto layer = as_layer(node);
  Node* add = layer && node.is(Op::MatMul) ? node.output()->only_reader() : nullptr;
  if (add == nullptr || !add->is(Op::Add) || &add->graph() != &node.graph()) return layer;
  Layer biased = *layer;
  biased.bias_node = add;
  return bias_values(biased) ? biased : layer;
}

std::optional<Layer> producing_layer(const Value* value) {
  Node* node = value->producer();
  if (node == nullptr) return std::nullopt;
  if (!node->is(Op::Add)) return as_layer(*node);
  for (const Value* operand : node->inputs()) {
    Node* product = operand->producer(Op::MatMul);
    const auto layer = product != nullptr ? as_layer_with_bias(*product) : std::nullopt;
    if (layer && layer->bias_node == node) return layer;
  }
  return std::nullopt;
}

bool has_narrow_parameters(const Node& node) {
  if (!node.is(Op::BatchNormalization)) return false;
  const DType dtype = node.output()->dtype();
  return std::ranges::any_of(node.inputs(), [&](const Value* input) {
    return input != nullptr && input->dtype() != dtype && bits(input->dtype()) <= bits(dtype);
  });
}

std::optional<std::pair<int64_t, int64_t>> parameter_axes(const Node& norm) {
  const Value* x = norm.input(0);
  if (x == nullptr || !x->has_shape() || !has_one_output(norm)) return std::nullopt;
  switch (norm.op()) {
    case Op::LayerNormalization:
    case Op::RMSNormalization:
    case Op::CompositeLayerNorm:
    case Op::CompositeRmsNorm:
      return std::pair(ops::normalize_axis(norm.attributes.integer("axis", -1), x->rank()),
                       x->rank());
    case Op::GroupNormalization:
      if (norm.opset() < 21) return std::nullopt;
      break;
    case Op::BatchNormalization:
      if (norm.attributes.integer("training_mode", 0) != 0) return std::nullopt;
      break;
    case Op::InstanceNormalization:
    case Op::CompositeGroupNorm:
      break;
    default:
      return std::nullopt;
  }
  if (x->rank() < 2) return std::nullopt;
  return std::pair<int64_t, int64_t>(1, 2);
}

bool takes_bias(const Node& node) {
  return !node.is(Op::RMSNormalization) && !node.is(Op::CompositeRmsNorm);
}

bool is_dequantized(const Value* value) {
  const Node* node = value != nullptr ? value->producer() : nullptr;
  if (node != nullptr && node->is(Op::Transpose)) node = node->input(0)->producer();
  return node != nullptr && node->type_name().starts_with("Dequantize");
}

std::optional<Doubles> bias_values(const Layer& layer) {
  const Value* bias = layer.bias();
  if (bias == nullptr) return Doubles(layer.channels, 0);
  const Tensor* tensor = bias->constant();
  if (tensor == nullptr || tensor->rank() > layer.node->output()->rank()) return std::nullopt;
  if (tensor->size() != 1 &&
      (tensor->size() != layer.channels || tensor->dims().back() != layer.channels)) {
    return std::nullopt;
  }
  Doubles values = tensor->to_doubles();
  values.resize(layer.channels, values.front());
  if (!layer.node->is(Op::Gemm)) return values;
  // With a beta of 0, C is not read.
  const double beta = layer.node->attributes.real("beta", 1);
  for (double& value : values) value = beta == 0 ? 0 : value * beta;
  return values;
}

std::optional<Weight> Weight::of(const Layer& layer) {
  const Node& node = *layer.node;
  const int64_t channels = layer.channels;
  if (layer.weight() == nullptr) {
    return Weight(vector_of(Doubles(channels, 1), layer.output()->dtype()), {1, channels, 1, 1},
                  true);
  }
  const Tensor* tensor = layer.weight()->constant();
  if (tensor == nullptr || tensor->size() == 0) return std::nullopt;
  const Ints& dims = tensor->dims();
  if (parameter_axes(node)) {
    if (dims != Ints{channels}) return std::nullopt;
    return Weight(*tensor, {1, channels, 1, 1}, true);
  }
  const int64_t groups = node.attributes.integer("group", 1);
  if (dims.size() < 2 || groups < 1 || dims[0] % groups != 0) return std::nullopt;
  const bool by_row = node.is(Op::Conv) || node.attributes.integer("transB", 0) != 0;
  Ints grid = {groups, dims[0] / groups, dims[1], tensor->size() / dims[0] / dims[1]};
  if (groups * grid[by_row ? 1 : 2] != channels) return std::nullopt;
  return Weight(*tensor, std::move(grid), by_row);
}

Tensor Weight::scaled(const Doubles& factors, bool by_row) const {
  Ints dims = {grid_[0], 1, 1, 1};
  dims[by_row ? 1 : 2] = grid_[by_row ? 1 : 2];
  const DType wide = emit::working_type(tensor_.dtype());
  const Tensor product = tensor::multiply(tensor::cast(tensor::reshape(tensor_, grid_), wide),
                                          Tensor::from_doubles(wide, dims, factors));
  return tensor::reshape(tensor::cast(product, tensor_.dtype()), tensor_.dims());
}

Tensor Weight::with_outputs_scaled(const Doubles& factors) const {
  return scaled(factors, outputs_are_rows_);
}

Tensor Weight::with_inputs_scaled(const Doubles& factors) const {
  return scaled(factors, !outputs_are_rows_);
}

Tensor Weight::as_matrix() const {
  return outputs_are_rows_ ? tensor::permute(tensor_, {1, 0}) : tensor_;
}

Doubles Weight::response(const Doubles& inputs) const {
  const Tensor grid = tensor::reshape(tensor_, grid_);
  const Doubles weights =
      (outputs_are_rows_ ? grid : tensor::permute(grid, {0, 2, 1, 3})).to_doubles();
  const int64_t outputs_each = grid_[outputs_are_rows_ ? 1 : 2];
  const int64_t inputs_each = input_channels() / grid_[0];
  Doubles sums(grid_[0] * outputs_each, 0);
  const double* weight = weights.data();
  for (int64_t output = 0; output < std::ssize(sums); ++output) {
    const double* group = inputs.data() + output / outputs_each * inputs_each;
    for (int64_t input = 0; input < inputs_each; ++input) {
      for (int64_t tap = 0; tap < grid_[3]; ++tap) sums[output] += *weight++ * group[input];
    }
  }
  return sums;
}

Value* rebuild(Builder& b, const Layer& layer, Value* x, const std::optional<Tensor>& weight,
               const std::optional<Doubles>& bias) {
  const auto name_of = [](const Value* old) { return old != nullptr ? old->name : std::string(); };
  Values inputs = layer.node->inputs();
  inputs.resize(std::max<size_t>(inputs.size(), 3));
  inputs[0] = x;
  inputs[2] = layer.bias();
  if (weight) inputs[1] = b.model().new_constant(*weight, name_of(inputs[1]));
  if (bias) {
    const DType dtype = (inputs[2] != nullptr ? inputs[2] : layer.output())->dtype();
    inputs[2] = b.model().new_constant(vector_of(*bias, dtype), name_of(inputs[2]));
  }
  Value* addend = layer.node->is(Op::MatMul) ? std::exchange(inputs[2], nullptr) : nullptr;
  while (inputs.back() == nullptr) inputs.pop_back();

  Value* result = b.copy(*layer.node, inputs).front();
  if (bias) result->producer()->attributes.erase("beta");
  return addend != nullptr ? emit::add(b, result, addend) : result;
}

}  // namespace onnxsmith::opt::algebra
