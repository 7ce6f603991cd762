// Convolutions and products by a constant matrix, in one form in which they add up and compose.
// A matrix is a convolution without spatial axes, whose channels come last.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "opt/algebra/affine.h"

namespace onnxsmith::opt::arithmetic {

/// A product of weights is computed at once, so a rule first tries its patch with blanks.
enum class Weights : uint8_t { Blank, Computed };

struct LinearMap {
  Value* x = nullptr;
  /// [outputs, inputs of a group, kernel...]
  Tensor weight;
  /// One for each output.
  algebra::Doubles bias;
  int64_t groups = 1;
  /// As Conv has them, but never left out.
  Ints strides, dilations, pads;
  /// The node whose name the result takes, and its weight; null for a scaling.
  const Node* origin = nullptr;

  bool is_matrix() const { return weight.rank() == 2; }
  int64_t outputs() const { return weight.dims()[0]; }
};

/// A Conv, Gemm or MatMul of float32 or float64, without a Gemm's addend if that is computed.
std::optional<LinearMap> as_map(Node& node);
/// The map that gives the value, with the Add of a MatMul's bias. Nothing else reads a step of it,
/// though the value itself may have any readers.
std::optional<LinearMap> map_to(const Value* value);
/// x * scale + shift for each channel, as a map of the kind and with the outputs of `like`.
LinearMap scaling(Value* x, const algebra::Coefficients& step, const LinearMap& like);

/// What the views that keep the last axis, to which a matrix is blind, make the value from.
Value* behind_views(Value* value, bool only_private);

/// second(first(x)), if that is one map.
std::optional<LinearMap> compose(Builder& b, const LinearMap& first, const LinearMap& second,
                                 Weights weights);
/// host(x) + guest(x), if the host's kernel and groups cover the guest's. The results must have
/// one shape.
std::optional<LinearMap> sum(const LinearMap& host, const LinearMap& guest);

Value* write(Builder& b, const LinearMap& map);

}  // namespace onnxsmith::opt::arithmetic
