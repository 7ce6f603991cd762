// Shorthands for formulas over floating-point tensors.
#pragma once

#include <limits>

#include "emit/arithmetic.h"

namespace onnxsmith::emit {

inline constexpr double kInfinite = std::numeric_limits<double>::infinity();

/// x * factor
inline Value* scaled(Builder& b, Value* x, double factor) {
  return factor == 1 ? x : mul(b, x, b.scalar_like(x, factor));
}

/// x / divisor
inline Value* divided(Builder& b, Value* x, double divisor) {
  return divisor == 1 ? x : div(b, x, b.scalar_like(x, divisor));
}

/// x + offset
inline Value* shifted(Builder& b, Value* x, double offset) {
  return offset == 0 ? x : add(b, x, b.scalar_like(x, offset));
}

/// 1 - x
inline Value* one_minus(Builder& b, Value* x) { return sub(b, b.scalar_like(x, 1), x); }

/// The type in which PyTorch takes the steps of a formula: float32 for half precision.
inline DType working_type(DType dtype) {
  return dtype == DType::Float16 || dtype == DType::BFloat16 ? DType::Float32 : dtype;
}

inline Value* to_working_type(Builder& b, Value* x) { return cast(b, x, working_type(x->dtype())); }

}  // namespace onnxsmith::emit
