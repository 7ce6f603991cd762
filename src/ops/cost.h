// What a node costs, from its symbolic shapes. No weight is read.
//
//   y = Conv(x, w)   x: float32[n, 3, 32, 32]   w: float32[8, 3, 3, 3]   y: float32[n, 8, 30, 30]
//   multiply_adds: 194400*n      bytes_moved: 41088*n + 864
#pragma once

#include <cstdint>
#include <optional>

#include "ir/graph.h"

namespace onnxsmith::ops {

/// The multiply-adds of convolutions, matrix products, Einsum, attention and recurrent layers, in
/// float and quantized forms; 0 for other operators. Biases, masks and activations add nothing, and
/// neither do a node's subgraphs. Absent if a shape that it needs is not known.
std::optional<sym::Expr> multiply_adds(const ir::Node& node);

/// Absent unless it is a tensor of a known shape and a type of fixed width.
std::optional<sym::Expr> byte_size(const ir::Value& value);

/// The bytes of a node's inputs, weights included, and of its outputs. Shape and Size read nothing.
std::optional<sym::Expr> bytes_moved(const ir::Node& node);

/// A cost as a number: each symbol takes its example, or else `otherwise`, kept within its range.
double estimate(const sym::Expr& cost, int64_t otherwise = 1);

}  // namespace onnxsmith::ops
