#include "quant/layers.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <unordered_map>

#include "ops/views.h"
#include "tensor/recipes.h"
#include "tensor/statistics.h"

namespace onnxsmith::quant {
namespace {

using ir::Op;

const Tensor* float_constant(const ir::Value* value) {
  const Tensor* tensor = value != nullptr ? value->constant() : nullptr;
  return tensor != nullptr && tensor->dtype() == DType::Float32 && tensor->size() > 0 ? tensor
                                                                                      : nullptr;
}

size_t weight_index(const ir::Node& node) { return node.is(Op::Gather) ? 0 : 1; }

std::optional<Kind> kind_of(const ir::Node& node) {
  const Tensor* weights = float_constant(node.input(weight_index(node)));
  const ir::Value* input = node.input(1 - weight_index(node));
  if (weights == nullptr || input == nullptr || input->constant() != nullptr) return std::nullopt;
  const ir::Attributes& attributes = node.attributes;
  const bool bias_fits = node.input(2) == nullptr || float_constant(node.input(2)) != nullptr;
  if (weights->rank() > 2 && bias_fits) {
    if (node.is(Op::Conv)) return Kind::Convolution;
    if (node.is(Op::ConvTranspose) && attributes.integer("group", 1) == 1) return Kind::Transposed;
  }
  if (weights->rank() != 2) return std::nullopt;
  if (node.is(Op::Gather) && attributes.integer("axis", 0) == 0) return Kind::Table;
  const bool is_plain_gemm = node.is(Op::Gemm) && attributes.integer("transA", 0) == 0 &&
                             (node.input(2) == nullptr || attributes.real("beta", 1) == 1);
  if (is_plain_gemm || node.is(Op::MatMul)) return Kind::Product;
  return std::nullopt;
}

/// The axes of the weights in the order outputs, taps, inputs.
Ints matrix_order(const ir::Node& node, int64_t rank) {
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (node.is(Op::Conv)) {
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  } else if (!node.is(Op::Gather) && node.attributes.integer("transB", 0) == 0) {
    std::rotate(order.begin(), order.begin() + 1, order.end());
  }
  return order;
}

/// The elements of a constant that adds one number to each of `outputs` columns.
std::vector<float> as_bias(const ir::Value* value, int64_t outputs, int64_t most_rank) {
  const Tensor* bias = float_constant(value);
  const bool fits = bias != nullptr && bias->rank() > 0 && bias->rank() <= most_rank &&
                    bias->size() == outputs && bias->dims().back() == outputs &&
                    tensor::difference(*bias, *bias).is_finite();
  return fits ? to_floats(*bias) : std::vector<float>();
}

void join_bias(const ir::Node& product, Part& part) {
  const ir::Value& result = *product.output();
  const ir::Node* add = result.only_reader();
  if (add == nullptr || !add->is(Op::Add) || &add->graph() != &product.graph()) return;
  part.bias = as_bias(add->input(add->input(0) == &result ? 1 : 0), part.outputs(),
                      result.has_shape() ? result.rank() : 1);
  if (!part.bias.empty()) part.sum = add->output()->id();
}

std::optional<Part> read_part(const ir::Node& node, Kind kind, bool joins_bias) {
  const Tensor& weights = *node.input(weight_index(node))->constant();
  if (!tensor::difference(weights, weights).is_finite()) return std::nullopt;
  const Tensor ordered = tensor::permute(weights, matrix_order(node, weights.rank()));
  const int64_t outputs = ordered.dims()[0];
  Part part{.node = node.id(),
            .sum = node.output()->id(),
            .matrix = tensor::reshape(ordered, {outputs, ordered.size() / outputs}),
            .groups = node.attributes.integer("group", 1),
            .inputs = ordered.dims().back(),
            .bias = as_bias(node.input(2), outputs, 2)};
  if (const float alpha = node.attributes.real("alpha", 1); alpha != 1)
    part.matrix = tensor::multiply(part.matrix, float_vector({&alpha, 1}));
  part.has_addend = node.input(2) != nullptr && part.bias.empty();
  if (part.has_addend && !(kind == Kind::Product && joins_bias)) return std::nullopt;
  if (node.is(Op::MatMul) && joins_bias) join_bias(node, part);
  part.output = kind == Kind::Convolution ? after_activation(*node.output()) : part.sum;
  return part;
}

}  // namespace

std::vector<Layer> find_layers(const ir::Model& model, bool joins_bias) {
  std::vector<Layer> layers;
  std::unordered_map<size_t, size_t> products;
  for (const ir::Node* node : model.graph().nodes()) {
    const std::optional<Kind> kind = kind_of(*node);
    std::optional<Part> part = kind ? read_part(*node, *kind, joins_bias) : std::nullopt;
    if (!part) continue;
    const size_t input = node->input(1 - weight_index(*node))->id();
    size_t index = layers.size();
    if (kind == Kind::Product) index = products.try_emplace(input, index).first->second;
    if (index == layers.size()) layers.push_back({.kind = *kind, .input = input});
    layers[index].parts.push_back(*std::move(part));
  }
  return layers;
}

bool has_weights(const ir::Node& node) { return kind_of(node).has_value(); }

size_t after_activation(const ir::Value& value) {
  const ir::Node* reader = value.only_reader();
  if (reader == nullptr || &reader->graph() != value.graph()) return value.id();
  const std::optional<ops::Clip> clip = ops::as_clip(*reader);
  const bool clamps =
      reader->is(Op::Relu) || (clip && clip->min == 0.0 && clip->max.value_or(1) > 0);
  return clamps ? reader->output()->id() : value.id();
}

Tensor float_vector(std::span<const float> values) {
  return Tensor::copy_of(DType::Float32, {std::ssize(values)}, std::as_bytes(values));
}

std::vector<float> to_floats(const Tensor& tensor) {
  std::vector<float> values(tensor.size());
  tensor.read(0, std::as_writable_bytes(std::span(values)));
  return values;
}

Tensor scale_inputs(const Part& part, std::span<const float> factors) {
  const Ints grouped = {part.groups, part.matrix.size() / part.groups / part.inputs, part.inputs};
  const Tensor scaled =
      tensor::multiply(tensor::reshape(part.matrix, grouped),
                       tensor::reshape(float_vector(factors), {part.groups, 1, part.inputs}));
  return tensor::reshape(scaled, part.matrix.dims());
}

Tensor as_weights(const ir::Node& node, const Tensor& matrix) {
  const Ints& dims = node.input(weight_index(node))->constant()->dims();
  const Ints order = matrix_order(node, std::ssize(dims));
  Ints ordered(dims.size()), inverse(dims.size());
  for (size_t i = 0; i < order.size(); ++i) {
    ordered[i] = dims[order[i]];
    inverse[order[i]] = static_cast<int64_t>(i);
  }
  return tensor::permute(tensor::reshape(matrix, ordered), inverse);
}

}  // namespace onnxsmith::quant
