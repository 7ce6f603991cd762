// Tensors made from other tensors, without reading them. Axes are not negative. Bad arguments
// throw.
#pragma once

#include <cstdint>
#include <span>

#include "tensor/tensor.h"

namespace onnxsmith::tensor {

/// Whether the layout recipes below take this type: any whose elements are whole bytes.
bool can_rearrange(DType dtype);

Tensor reshape(const Tensor& x, Ints dims);
Tensor permute(const Tensor& x, const Ints& order);
/// `count` elements along `axis`, from `start`, `step` apart. The step may be negative.
Tensor slice(const Tensor& x, int64_t axis, int64_t start, int64_t count, int64_t step = 1);
/// Broadcasts to `dims`.
Tensor expand(const Tensor& x, const Ints& dims);
Tensor concat(std::span<const Tensor> parts, int64_t axis);

/// Between arithmetic types, as ONNX's Cast: floats round to nearest even, and truncate to
/// integers.
Tensor cast(const Tensor& x, DType to);

/// These broadcast, and take two floats of one type, 16 to 64 bits wide.
Tensor add(const Tensor& a, const Tensor& b);
Tensor subtract(const Tensor& a, const Tensor& b);
Tensor multiply(const Tensor& a, const Tensor& b);
Tensor divide(const Tensor& a, const Tensor& b);

}  // namespace onnxsmith::tensor
