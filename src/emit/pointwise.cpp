#include "emit/pointwise.h"

#include <bit>
#include <cmath>

#include "base/error.h"
#include "ops/schema.h"
#include "ops/views.h"

namespace onnxsmith::emit {
namespace {

/// What each bit of an integer type is worth, as int64. A sign bit counts negatively.
Array bit_weights(Builder& b, DType dtype) {
  const int count = bits(dtype);
  return tabulate(b, count, DType::Int64, [&](double bit) {
    return bit == count - 1 && !is_unsigned(dtype) ? -std::exp2(bit) : std::exp2(bit);
  });
}

/// The bits of two's complement, as bools along a new last axis.
Array to_bits(const Array& x) {
  const Array wide = x.to(DType::Int64).unsqueeze({-1});
  const Array negative = wide < 0;
  const Array magnitude = where(negative, -1 - wide, wide);
  return (magnitude / bit_weights(x.builder(), x.dtype()) % 2).to(DType::Bool) ^ negative;
}

/// 2^k, if `mask` is the constant 2^k - 1 and its type holds 2^k.
std::optional<double> modulus_of_mask(const Array& mask) {
  const auto number = mask.rank() == 0 ? ops::constant_scalar(mask.value()) : std::nullopt;
  if (!number || *number < 0 || *number + 1 >= highest(mask.dtype())) return std::nullopt;
  if (!std::has_single_bit(static_cast<uint64_t>(*number) + 1)) return std::nullopt;
  return *number + 1;
}

}  // namespace

Array round_even(const Array& x) {
  if (ops::exists(Op::Round, x.builder().opset())) return x.apply(Op::Round);
  const Array below = x.apply(Op::Floor);
  const Array rest = x - below;
  const Array odd = (below * 0.5).apply(Op::Floor) * 2 < below;
  return below + ((rest > 0.5) | (odd & (rest >= 0.5))).to(x.dtype());
}

Array bitwise(Op op, const Array& x, const Array& y) {
  if (x.dtype() == DType::Bool) return Array::binary(op, x, y);
  if (ops::exists(Op::BitwiseAnd, x.builder().opset())) {
    const Op integer_op = op == Op::And  ? Op::BitwiseAnd
                          : op == Op::Or ? Op::BitwiseOr
                                         : Op::BitwiseXor;
    return Array::binary(integer_op, x, y);
  }
  if (const auto modulus = modulus_of_mask(y); modulus && op == Op::And) return x % *modulus;
  if (x.dtype() == DType::UInt64) unsupported("bitwise operators on uint64 need opset 18");
  // MatMul, because ONNX Runtime's ReduceSum rounds integers beyond 53 bits.
  const Array result = Array::binary(op, to_bits(x), to_bits(y)).to(DType::Int64);
  return matmul(result, bit_weights(x.builder(), x.dtype())).to(x.dtype());
}

Array bitwise_not(const Array& x) {
  if (x.dtype() == DType::Bool) return !x;
  if (ops::exists(Op::BitwiseNot, x.builder().opset())) return x.apply(Op::BitwiseNot);
  return Expr(-1) - x;
}

Array triangle(const Array& x, bool upper, const Expr& offset) {
  Builder& b = x.builder();
  if (b.supports(Op::Trilu, x.dtype())) {
    Value* diagonal = offset == 0 ? nullptr : b.integer(offset);
    return x.with(b.op(Op::Trilu, {x.value(), diagonal}, {{"upper", int64_t{upper}}}));
  }
  const Array diagonal = x.positions(-2) + offset;
  const Array dropped = upper ? x.positions(-1) < diagonal : x.positions(-1) > diagonal;
  return x.dtype() == DType::Bool ? x & !dropped : where(dropped, 0, x);
}

}  // namespace onnxsmith::emit
