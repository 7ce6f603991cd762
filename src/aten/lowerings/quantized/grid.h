// Writes QuantizeLinear and DequantizeLinear.
#pragma once

#include <cstdint>
#include <optional>

#include "aten/call.h"

namespace onnxsmith::aten {

/// The numbers (code - zero_point) * scale.
struct Grid {
  /// Float32: of rank 0, or a vector along `axis`.
  Value* scale = nullptr;
  /// Shaped as the scale, in the type of the codes.
  Value* zero_point = nullptr;
  std::optional<int64_t> axis;
};

/// The lowest and the highest code in use.
struct CodeRange {
  int64_t low = 0, high = 0;
};
CodeRange full_range(DType codes);

/// From numbers or tensors. An absent zero point is 0. Throws for a scheme that ONNX cannot hold.
Grid make_grid(Builder& b, const Datum& scale, const Datum& zero_point, std::optional<int64_t> axis,
               DType codes);

/// A weight is quantized at once, as PyTorch rounds it, so that the file holds its codes.
Value* quantize(Builder& b, Value* x, const Grid& grid, CodeRange range);
Value* dequantize(Builder& b, Value* codes, const Grid& grid);
/// The grid of a DequantizeLinear node.
Grid grid_of(const ir::Node& node);

/// The DequantizeLinear that gives `value` from constant codes, scale and zero point; else null.
const ir::Node* stored_weight(const Value* value);
/// What a few nodes compute from weights alone, if it is not much larger than those.
std::optional<Tensor> constant_result(Builder& b, Value* value);

}  // namespace onnxsmith::aten
