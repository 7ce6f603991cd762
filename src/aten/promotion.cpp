#include "aten/promotion.h"

#include "base/error.h"
#include "emit/arithmetic.h"

namespace onnxsmith::aten {
namespace {

/// Unknown stands for "no operand".
DType join(DType a, DType b) {
  if (a == DType::Unknown) return b;
  return b == DType::Unknown ? a : promote_types(a, b);
}

int category(DType dtype) {
  if (dtype == DType::Unknown) return 0;
  if (dtype == DType::Bool) return 1;
  if (is_integer(dtype)) return 2;
  return is_float(dtype) ? 3 : 4;
}

/// A weaker operand only counts if it is of a higher category: bool, integer, float.
DType combine(DType strong, DType weak) {
  return category(weak) > category(strong) ? join(strong, weak) : strong;
}

/// The type that a Python number has on its own.
DType number_type(const Datum& datum) {
  if (datum.get<bool>() != nullptr) return DType::Bool;
  if (datum.get<Expr>() != nullptr) return DType::Int64;
  if (datum.get<double>() != nullptr) return DType::Float32;
  if (const auto* number = datum.get<RuntimeNumber>()) {
    return number->value->dtype() == DType::Bool ? DType::Bool : DType::Float32;
  }
  fail("an argument is neither a tensor nor a number");
}

}  // namespace

DType promote_types(DType a, DType b) {
  if (a == b) return a;
  if (!is_arithmetic(a) || !is_arithmetic(b)) {
    unsupported("{} and {} have no common type; convert one of them first", name(a), name(b));
  }
  if (category(a) != category(b)) return category(a) > category(b) ? a : b;
  if (holds_exactly(a, b)) return a;
  if (holds_exactly(b, a)) return b;
  // What remains is float16 with bfloat16, and unsigned with signed integers.
  if (is_float(a)) return DType::Float32;
  if (a == DType::UInt8 || b == DType::UInt8) return DType::Int16;
  unsupported("{} and {} have no common type; convert one of them first", name(a), name(b));
}

DType result_type(std::span<const Datum> operands) {
  DType tensors = DType::Unknown;
  DType scalars = DType::Unknown;
  DType numbers = DType::Unknown;
  for (const Datum& operand : operands) {
    if (operand.is_none()) continue;
    const Value* tensor = operand.tensor();
    if (tensor == nullptr) {
      numbers = join(numbers, number_type(operand));
      continue;
    }
    DType& group = tensor->has_shape() && tensor->rank() == 0 ? scalars : tensors;
    group = join(group, tensor->dtype());
  }
  const DType result = combine(tensors, combine(scalars, numbers));
  if (result == DType::Unknown) fail("an operand is missing");
  return result;
}

DType result_type(std::initializer_list<Datum> operands) {
  return result_type(std::span(operands.begin(), operands.size()));
}

DType floating(DType dtype) { return is_float(dtype) ? dtype : DType::Float32; }

Value* to_tensor(Builder& b, const Datum& datum, DType dtype) {
  if (Value* tensor = datum.tensor()) return emit::cast(b, tensor, dtype);
  if (const auto* number = datum.get<RuntimeNumber>()) return emit::cast(b, number->value, dtype);
  if (const auto* integer = datum.get<Expr>()) return b.integer(*integer, dtype);
  if (const auto number = datum.number()) return b.scalar(*number, dtype);
  fail("an argument is neither a tensor nor a number");
}

}  // namespace onnxsmith::aten
