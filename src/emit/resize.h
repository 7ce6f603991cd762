// The resize composite of `ops/composites.h`.
#pragma once

#include <string>
#include <vector>

#include "emit/builder.h"

namespace onnxsmith::emit {

struct Resampling {
  std::string mode;
  bool align_corners = false;
  bool antialias = false;
  /// Empty, or one for each size. One that is 0 is not given.
  std::vector<double> scales;
};

/// `sizes` has the new size of each axis after the first two.
Value* resize(Builder& b, Value* x, const Shape& sizes, const Resampling& how);
Value* expand_resize(Builder& b, const ir::Node& node);

/// Whether PyTorch is known to use its second kernel, which rounds otherwise, for these new sizes.
bool has_small_image_kernel(std::span<const Expr> sizes);
/// floor(size * scale), if floating point gives the same at every size.
std::optional<Expr> scaled_size(const Expr& size, double scale);

/// The weight that cubic convolution with coefficient `a` gives a tap at `distance`, which is not
/// negative.
Value* cubic_weight(Builder& b, Value* distance, double a);

}  // namespace onnxsmith::emit
