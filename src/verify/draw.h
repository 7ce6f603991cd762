// Seeded values for one input.
#pragma once

#include <cstdint>

#include "tensor/tensor.h"
#include "verify/roles.h"
#include "verify/sizes.h"

namespace onnxsmith::verify {

/// From the most telling to the most likely to be valid.
enum class Style : uint8_t {
  /// Signed floats, masks with holes, all valid indices.
  Varied,
  /// Floats in (0, 1], masks of ones, other integers 1.
  Tame,
  /// The same with integers 0.
  Zero,
};

struct Draw {
  Style style = Style::Varied;
  /// Counts the runs of one comparison. The scale of floats and the kind of mask follow it.
  size_t round = 0;
  uint64_t seed = 0;
};

Tensor draw_input(DType dtype, const Ints& dims, const Role& role, const Sizes& sizes,
                  const Draw& draw);

/// A float tensor near `weight`, with the same signs, as a recipe.
Tensor draw_override(const Tensor& weight, uint64_t seed);

}  // namespace onnxsmith::verify
