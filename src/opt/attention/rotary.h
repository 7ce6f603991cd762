// Rotary position embedding. Each pair (a, b) of a head's elements becomes
//
//   (a * cos - b * sin, b * cos + a * sin)
//
// A pair is two neighbours, or the same place in the two halves of the head.
#pragma once

#include <optional>
#include <string_view>

#include "opt/attention/block.h"

namespace onnxsmith::opt::attention {

struct Rotation {
  Heads x;
  /// [batch, length, size / 2]
  View cos, sin;
  bool interleaved = false;
  Value* output = nullptr;
  /// Whether the output has the length before the heads.
  bool output_by_token = false;

  /// [batch, length, heads * size] where that needs no Transpose; else [batch, heads, length,
  /// size].
  Value* input(Builder& b) const;
  /// The patch, given the result in the shape of `input`.
  Outcome replace(Builder& b, Value* result) const;
};

struct FoundRotation {
  std::optional<Rotation> rotation;
  std::string_view refusal;
};

/// The rotation that ends in an Add or a Concat.
FoundRotation find_rotation(const Node& root);

}  // namespace onnxsmith::opt::attention
