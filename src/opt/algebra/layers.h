// A layer multiplies by a weight and may add a bias for each channel: Conv, ConvTranspose, Gemm,
// MatMul with or without an Add after it, and the normalizations. The weight is input 1 of all.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>

#include "opt/algebra/affine.h"

namespace onnxsmith::opt::algebra {

inline constexpr float kDefaultEpsilon = 1e-5F;
inline constexpr std::string_view kWeightIsDequantized = "the weight is dequantized";

struct Layer {
  Node* node = nullptr;
  /// The Add that gives a MatMul its bias.
  Node* bias_node = nullptr;
  /// Of the output's channels.
  int64_t axis = 0;
  int64_t channels = 0;

  Value* output() const { return (bias_node != nullptr ? bias_node : node)->output(); }
  /// Null for a composite that has none.
  Value* weight() const { return node->input(1); }
  /// Null if there is none.
  Value* bias() const;
};

std::optional<Layer> as_layer(Node& node);
/// The same, with the Add that is a MatMul's only reader, if that adds a constant bias.
std::optional<Layer> as_layer_with_bias(Node& node);
/// The layer whose result this is.
std::optional<Layer> producing_layer(const Value* value);

/// Whether a BatchNormalization holds a parameter in a type that would round more than its input's.
bool has_narrow_parameters(const Node& node);

/// For a normalization at inference, the first and the end of the axes that its scale spans.
std::optional<std::pair<int64_t, int64_t>> parameter_axes(const Node& norm);
bool takes_bias(const Node& node);
bool is_dequantized(const Value* value);

/// What the layer adds to each channel, if that is constant: zeros if it has no bias.
std::optional<Doubles> bias_values(const Layer& layer);

/// A constant weight, seen as [groups, rows, columns, taps].
class Weight {
 public:
  /// Nothing if it is not constant, or does not fit the layer.
  static std::optional<Weight> of(const Layer& layer);

  int64_t input_channels() const { return grid_[0] * grid_[outputs_are_rows_ ? 2 : 1]; }
  // These give recipes; they read nothing.
  Tensor with_outputs_scaled(const Doubles& factors) const;
  Tensor with_inputs_scaled(const Doubles& factors) const;
  /// [inputs, outputs], for Gemm and MatMul.
  Tensor as_matrix() const;
  /// What each output channel gets from inputs that are constant for each channel.
  Doubles response(const Doubles& inputs) const;

 private:
  Weight(Tensor tensor, Ints grid, bool outputs_are_rows)
      : tensor_(std::move(tensor)), grid_(std::move(grid)), outputs_are_rows_(outputs_are_rows) {}
  Tensor scaled(const Doubles& factors, bool by_row) const;

  Tensor tensor_;
  Ints grid_;
  bool outputs_are_rows_;
};

/// Writes the layer again, on `x`. An absent weight or bias stays as it is.
Value* rebuild(Builder& b, const Layer& layer, Value* x, const std::optional<Tensor>& weight,
               const std::optional<Doubles>& bias);

}  // namespace onnxsmith::opt::algebra
