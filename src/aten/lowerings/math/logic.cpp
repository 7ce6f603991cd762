// Comparisons, logic, bits, and choices between elements.
#include <cmath>

#include "aten/lowerings/math/common.h"
#include "emit/arithmetic.h"
#include "emit/pointwise.h"

namespace onnxsmith::aten::math {
namespace {

/// An operator of the promoted operands.
template <Op kOp>
Datum promoted(Builder& b, const Call& call) {
  const auto [x, y] = operands(b, call);
  return Array::binary(kOp, x, y);
}

Datum not_equal(Builder& b, const Call& call) {
  const auto [x, y] = operands(b, call);
  if (x.dtype() == DType::Bool) return x ^ y;
  return call["other"].number() == 0 && is_integer(x.dtype()) ? x.to(DType::Bool) : x.differs(y);
}

template <Op kOp>
Datum logical(Builder& b, const Call& call) {
  const auto [x, y] = operands(b, call, DType::Bool);
  return Array::binary(kOp, x, y);
}

template <Op kOp>
Datum bitwise(Builder& b, const Call& call) {
  const auto [x, y] = operands(b, call);
  return emit::bitwise(kOp, x, y);
}

/// BitShift takes only unsigned types, so this multiplies or divides by a power of two. A count
/// that is negative or too large shifts every bit out.
template <bool kLeft>
Datum shift(Builder& b, const Call& call) {
  const auto [narrow, narrow_count] = operands(b, call);
  if (narrow.dtype() == DType::UInt64) unsupported("uint64 cannot be shifted; convert it to int64");
  const Array x = narrow.to(DType::Int64);
  const Array places = narrow_count.to(DType::Int64);
  constexpr int kLargest = kLeft ? 63 : 62;
  const auto factor = [](double bit) { return bit == 63 ? -0x1p63 : std::exp2(bit); };
  const auto shifted = [&](const Array& by) { return kLeft ? x * by : floor_divide(x, by); };
  if (const auto fixed = call["other"].number(); fixed >= 0 && fixed <= kLargest) {
    return shifted(x.like(factor(*fixed))).to(narrow.dtype());
  }
  const Array gone = (places < 0) | (places > kLargest);
  const Array by =
      tabulate(b, kLargest + 1, DType::Int64, factor).gather(0, where(gone, 0, places));
  const Array rest = kLeft ? x.like(0) : -(x < 0).to(DType::Int64);
  return where(gone, rest, shifted(by)).to(narrow.dtype());
}

Array is_finite(const Array& x) {
  if (!is_float(x.dtype())) return emit::full(x.builder(), x.shape(), 1, DType::Bool);
  return absolute(x) < INFINITY;
}

template <int kSign>
Datum is_signed_infinity(Builder& b, const Call& call) {
  const Array x = input(b, call);
  return is_float(x.dtype()) ? x.equals(kSign * INFINITY) : x.is_inf();
}

Array is_close(Builder& b, const Call& call) {
  const auto [x, y] = operands(b, call);
  Array close = x.equals(y);
  if (call.flag("equal_nan", false) && is_float(x.dtype())) {
    close = close | (x.is_nan() & y.is_nan());
  }
  const Array other = y.to(floating(y.dtype()));
  const Array error = absolute(x.to(other.dtype()) - other);
  const Array relative = absolute(other.precise() * call.real("rtol", 1e-5)).to(other.dtype());
  return close | (is_finite(error) & (error <= relative + call.real("atol", 1e-8)));
}

Datum all_true(const Array& x) { return RuntimeNumber{all(x, all_axes(x)).value()}; }

Datum equal(Builder& b, const Call& call) {
  const auto [x, y] = operands(b, call);
  if (x.rank() != y.rank()) return Datum(false);
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const auto same = sym::decide_equal(x.dim(axis), y.dim(axis));
    if (!same) unsupported("torch.equal compares tensors whose sizes may or may not be equal");
    if (!*same) return Datum(false);
  }
  return all_true(x.equals(y));
}

/// fmax and fmin, which prefer a number to NaN.
template <Op kOp>
Datum extremum_of_numbers(Builder& b, const Call& call) {
  const auto [x, y] = operands(b, call);
  const Array result = Array::binary(kOp, x, y);
  return is_float(x.dtype()) ? where(x.is_nan(), y, where(y.is_nan(), x, result)) : result;
}

Datum clamp(Builder& b, const Call& call) {
  const DType dtype = common_type(call, {"self", "min", "max"});
  Array x = input(b, call, "self", dtype);
  const auto bound = [&](std::string_view name) {
    return call.has(name) ? to_tensor(b, call[name], dtype) : nullptr;
  };
  // Clip ignores a bound that is NaN, where PyTorch gives NaN.
  const auto suits_clip = [&](std::string_view name) {
    return !call.has(name) || !std::isnan(call[name].number().value_or(NAN));
  };
  if (suits_clip("min") && suits_clip("max") && dtype != DType::Bool) {
    return emit::clip(b, x.value(), bound("min"), bound("max"));
  }
  if (call.has("min")) x = maximum(x, x.with(bound("min")));
  return call.has("max") ? minimum(x, x.with(bound("max"))) : x;
}

Datum choose(Builder& b, const Call& call) {
  const auto [x, y] = operands(b, call);
  return where(input(b, call, "condition", DType::Bool), x, y);
}

Datum masked_fill(Builder& b, const Call& call) {
  const Array x = input(b, call);
  const Array mask = input(b, call, "mask", DType::Bool);
  if (const auto number = call["value"].number(); number && x.dtype() == DType::Bool) {
    return *number != 0 ? x | mask : x & !mask;
  }
  return where(mask, input(b, call, "value", x.dtype()), x);
}

Datum nan_to_num(Builder& b, const Call& call) {
  const Array x = input(b, call);
  if (!is_float(x.dtype())) return x;
  const double most = highest(x.dtype());
  Array result = where(x.is_nan(), call.real("nan", 0), x);
  result = where(x > most, call.real("posinf", most), result);
  return where(x < -most, call.real("neginf", -most), result);
}

Datum heaviside(Builder& b, const Call& call) {
  const Array x = input(b, call);
  return where(x.equals(0), input(b, call, "values", x.dtype()), (x > 0).to(x.dtype()));
}

}  // namespace

void register_logic(Registry& registry) {
  registry.add("aten.eq", promoted<Op::Equal>);
  registry.add({"aten.ne", "aten.not_equal"}, not_equal);
  registry.add({"aten.lt", "aten.less"}, promoted<Op::Less>);
  registry.add({"aten.le", "aten.less_equal"}, promoted<Op::LessOrEqual>);
  registry.add({"aten.gt", "aten.greater"}, promoted<Op::Greater>);
  registry.add({"aten.ge", "aten.greater_equal"}, promoted<Op::GreaterOrEqual>);
  registry.add("aten.isclose",
               [](Builder& b, const Call& call) -> Datum { return is_close(b, call); });
  registry.add("aten.allclose",
               [](Builder& b, const Call& call) { return all_true(is_close(b, call)); });
  registry.add("aten.equal", equal);

  registry.add("aten.isnan",
               [](Builder& b, const Call& call) -> Datum { return input(b, call).is_nan(); });
  registry.add("aten.isinf",
               [](Builder& b, const Call& call) -> Datum { return input(b, call).is_inf(); });
  registry.add("aten.isfinite",
               [](Builder& b, const Call& call) -> Datum { return is_finite(input(b, call)); });
  registry.add("aten.isposinf", is_signed_infinity<1>);
  registry.add("aten.isneginf", is_signed_infinity<-1>);
  registry.add("aten.isreal", [](Builder& b, const Call& call) -> Datum {
    return emit::full(b, input(b, call).shape(), 1, DType::Bool);
  });

  registry.add("aten.logical_and", logical<Op::And>);
  registry.add("aten.logical_or", logical<Op::Or>);
  registry.add("aten.logical_xor", logical<Op::Xor>);
  registry.add("aten.logical_not", [](Builder& b, const Call& call) -> Datum {
    return !input(b, call, "self", DType::Bool);
  });
  registry.add({"aten.bitwise_and", "aten.__and__"}, bitwise<Op::And>);
  registry.add({"aten.bitwise_or", "aten.__or__"}, bitwise<Op::Or>);
  registry.add({"aten.bitwise_xor", "aten.__xor__"}, bitwise<Op::Xor>);
  registry.add("aten.bitwise_not", [](Builder& b, const Call& call) -> Datum {
    return emit::bitwise_not(input(b, call));
  });
  registry.add({"aten.bitwise_left_shift", "aten.__lshift__"}, shift<true>);
  registry.add({"aten.bitwise_right_shift", "aten.__rshift__"}, shift<false>);

  registry.add({"aten.maximum", "aten.max.other"}, promoted<Op::Max>);
  registry.add({"aten.minimum", "aten.min.other"}, promoted<Op::Min>);
  registry.add("aten.fmax", extremum_of_numbers<Op::Max>);
  registry.add("aten.fmin", extremum_of_numbers<Op::Min>);
  registry.add({"aten.clamp", "aten.clip", "aten.clamp_min", "aten.clamp_max"}, clamp);
  registry.add(
      {"aten.where.self", "aten.where.ScalarSelf", "aten.where.ScalarOther", "aten.where.Scalar"},
      choose);
  registry.add("aten.masked_fill", masked_fill);
  registry.add("aten.nan_to_num", nan_to_num);
  registry.add("aten.heaviside", heaviside);
}

}  // namespace onnxsmith::aten::math
