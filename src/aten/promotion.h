// PyTorch's type promotion.
#pragma once

#include <initializer_list>
#include <span>

#include "aten/call.h"

namespace onnxsmith::aten {

/// `torch.promote_types`
DType promote_types(DType a, DType b);
/// `torch.result_type`, for any number of tensors and numbers. None is ignored.
DType result_type(std::span<const Datum> operands);
DType result_type(std::initializer_list<Datum> operands);
/// What an operator that computes in floating point gives: float32 for integers and bool.
DType floating(DType dtype);

/// A tensor converted to `dtype`, or a number as a tensor of rank 0 of that type.
Value* to_tensor(Builder& b, const Datum& datum, DType dtype);

}  // namespace onnxsmith::aten
