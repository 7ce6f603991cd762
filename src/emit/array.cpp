#include "emit/array.h"

#include <numeric>

#include "base/error.h"
#include "emit/arithmetic.h"
#include "emit/layout.h"
#include "ops/views.h"

namespace onnxsmith::emit {

Operand::Operand(const Array& array) : builder_(&array.builder()), value_(array.value()) {}

Array Array::like(const Operand& operand) const {
  if (operand.value_ != nullptr) return with(operand.value_);
  if (operand.number_) return with(builder_->scalar(*operand.number_, dtype()));
  return with(builder_->integer(operand.integer_, dtype()));
}

Array Array::to(DType dtype) const { return with(cast(*builder_, value_, dtype)); }

Array Array::precise() const {
  return is_float(dtype()) && bits(dtype()) < 32 ? to(DType::Float32) : *this;
}

Array Array::apply(Op op) const { return with(builder_->op(op, {value_})); }
Array Array::equals(const Operand& other) const { return binary(Op::Equal, *this, other); }

Array Array::is_nan() const {
  return is_float(dtype()) ? apply(Op::IsNaN) : full(*builder_, shape(), 0, DType::Bool);
}

Array Array::is_inf() const {
  return is_float(dtype()) ? apply(Op::IsInf) : full(*builder_, shape(), 0, DType::Bool);
}

Array Array::reduce(Op op, const Ints& axes, bool keep_dims) const {
  return with(emit::reduce(*builder_, op, value_, axes, keep_dims));
}

Array Array::sum(const Ints& axes, bool keep_dims) const {
  return reduce(Op::ReduceSum, axes, keep_dims);
}

Array Array::reshape(const Shape& shape) const {
  return with(emit::reshape(*builder_, value_, shape));
}

Array Array::flatten() const { return reshape({sym::product(shape())}); }

Array Array::expand(const Shape& shape) const {
  return with(emit::expand(*builder_, value_, shape));
}

Array Array::squeeze(const Ints& axes) const {
  return with(emit::squeeze(*builder_, value_, axes));
}

Array Array::unsqueeze(const Ints& axes) const {
  return with(emit::unsqueeze(*builder_, value_, axes));
}

Array Array::transpose(const Ints& order) const {
  return with(emit::transpose(*builder_, value_, order));
}

Array Array::swap_axes(int64_t first, int64_t second) const {
  return with(emit::swap_axes(*builder_, value_, first, second));
}

Array Array::move_axis(int64_t from, int64_t to) const {
  from = ops::normalize_axis(from, rank());
  Ints order(rank());
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + from);
  order.insert(order.begin() + ops::normalize_axis(to, rank()), from);
  return transpose(order);
}

Array Array::slice(int64_t axis, const Expr& start, const Expr& end, int64_t step) const {
  return with(emit::slice(*builder_, value_, axis, start, end, step));
}

Array Array::flip(int64_t axis) const { return slice(axis, -1, -kToEnd, -1); }

Array Array::select(int64_t axis, const Expr& index) const {
  return with(emit::select(*builder_, value_, axis, index));
}

Array Array::gather(int64_t axis, const Array& indices) const {
  return with(emit::gather(*builder_, value_, axis, indices.value_));
}

Array Array::append(const Array& other, int64_t axis) const {
  return with(concat(*builder_, {value_, other.value_}, axis));
}

Array Array::along(int64_t axis, int64_t rank) const {
  Ints trailing(rank - 1 - ops::normalize_axis(axis, rank));
  std::iota(trailing.begin(), trailing.end(), 1);
  return unsqueeze(trailing);
}

Array Array::positions(int64_t axis) const {
  return with(iota(*builder_, dim(axis))).along(axis, rank());
}

Array Array::first_array(const Operand& x, const Operand& y) {
  const Operand& array = x.value_ != nullptr ? x : y;
  return {*array.builder_, array.value_};
}

Array Array::binary(Op op, const Operand& x, const Operand& y) {
  const Array model = first_array(x, y);
  Builder& b = model.builder();
  Value* left = model.like(x).value_;
  Value* right = model.like(y).value_;
  if (model.dtype() == DType::Bool) {
    if (op == Op::Add || op == Op::Max) op = Op::Or;
    if (op == Op::Mul || op == Op::Min) op = Op::And;
  }
  switch (op) {
      // clang-format off
    case Op::Add: return {b, add(b, left, right)};
    case Op::Sub: return {b, sub(b, left, right)};
    case Op::Mul: return {b, mul(b, left, right)};
    case Op::Div: return {b, div(b, left, right)};
    case Op::Min: return {b, emit::minimum(b, left, right)};
    case Op::Max: return {b, emit::maximum(b, left, right)};
    case Op::Equal: return {b, equal(b, left, right)};
    case Op::Less: return {b, less(b, left, right)};
    case Op::Greater: return {b, greater(b, left, right)};
    case Op::LessOrEqual: return {b, less_equal(b, left, right)};
    case Op::GreaterOrEqual: return {b, greater_equal(b, left, right)};
    default: return {b, b.op(op, {left, right})};
      // clang-format on
  }
}

Array Array::choose(const Array& condition, const Operand& x, const Operand& y) {
  const Array model = first_array(x, y);
  Value* chosen = model.like(x).value_;
  Value* otherwise = model.like(y).value_;
  return model.with(emit::where(model.builder(), condition.value_, chosen, otherwise));
}

Array full(Builder& b, const Shape& shape, double number, DType dtype) {
  return {b, fill(b, b.scalar(number, dtype), shape)};
}

Array tabulate(Builder& b, int64_t count, DType dtype,
               const std::function<double(double)>& element) {
  constexpr int64_t kLongest = int64_t{1} << 28;
  if (count < 0 || count > kLongest) unsupported("a table of {} elements cannot be stored", count);
  std::vector<double> elements(count);
  for (int64_t i = 0; i < count; ++i) elements[i] = element(static_cast<double>(i));
  return {b, b.constant(Tensor::from_doubles(dtype, {count}, elements))};
}

Expr as_integer(const Array& scalar, sym::Range range) {
  Value* value = scalar.value();
  if (const Tensor* tensor = value->constant()) return tensor->to_ints().at(0);
  if (!value->contents) value->contents = Shape{Expr::unknown(range)};
  scalar.builder().model().define_symbols(*value);
  return value->contents->at(0);
}

}  // namespace onnxsmith::emit
