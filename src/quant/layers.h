// The nodes that have constant float32 weights, each read as y = matrix * x + bias. Nodes and
// values go by their ids, which hold in every copy of the model.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ir/model.h"

namespace onnxsmith::quant {

enum class Kind : uint8_t { Convolution, Transposed, Product, Table };

/// One node of a layer.
struct Part {
  size_t node = 0;
  /// The result with its bias, and then with the activation that rounding can stand in for.
  size_t sum = 0, output = 0;
  /// [outputs, taps * inputs]. Input channels are adjacent, as they are in integer kernels.
  Tensor matrix;
  int64_t groups = 1;
  /// The input channels of one group.
  int64_t inputs = 0;
  /// Empty if there is none.
  std::vector<float> bias;
  /// A Gemm's third input, if that is no bias.
  bool has_addend = false;

  int64_t outputs() const { return matrix.dims()[0]; }
  int64_t columns() const { return matrix.dims()[1]; }
  /// The input channel that an element of the matrix reads.
  int64_t channel(int64_t row, int64_t column) const {
    return row / (outputs() / groups) * inputs + column % inputs;
  }
};

/// What is quantized, or left in float, as a whole. Products that read one tensor are one layer,
/// as they share its rounding.
struct Layer {
  Kind kind = Kind::Product;
  size_t input = 0;
  std::vector<Part> parts;

  int64_t channels() const { return parts[0].groups * parts[0].inputs; }
  int64_t channel_axis(int64_t rank) const { return kind == Kind::Product ? rank - 1 : 1; }
};

/// In the main graph of an inferred model, in order. Only with `joins_bias` may a part stand for a
/// product and an Add.
std::vector<Layer> find_layers(const ir::Model& model, bool joins_bias);

/// Whether a node has weights that `find_layers` would take if it stood in the main graph.
bool has_weights(const ir::Node& node);

/// The id of what the only reader of `value` gives, if that clips at zero from below; else its own.
size_t after_activation(const ir::Value& value);

Tensor float_vector(std::span<const float> values);
std::vector<float> to_floats(const Tensor& tensor);

/// The matrix with each element multiplied by the factor of its input channel.
Tensor scale_inputs(const Part& part, std::span<const float> factors);

/// A matrix of any type in the layout of the node's weights.
Tensor as_weights(const ir::Node& node, const Tensor& matrix);

}  // namespace onnxsmith::quant
