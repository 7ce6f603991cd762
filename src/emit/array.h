// A value together with its builder, so that a formula reads as one:
//
//   return where(x < 0, x.apply(Op::Ceil), x.apply(Op::Floor));
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <optional>
#include <type_traits>

#include "emit/builder.h"

namespace onnxsmith::emit {

class Array;

/// An array, or a number that takes the type of the array that it meets.
class Operand {
 public:
  // NOLINTBEGIN(google-explicit-constructor): operands are written as they are.
  Operand(const Array& array);
  Operand(double number) : number_(number) {}
  Operand(Expr integer) : integer_(std::move(integer)) {}
  // NOLINTEND(google-explicit-constructor)

 private:
  friend class Array;

  Builder* builder_ = nullptr;
  Value* value_ = nullptr;
  std::optional<double> number_;
  Expr integer_;
};

/// Operands of one operation have one type, and broadcast. Axes may be negative.
class Array {
 public:
  Array(Builder& b, Value* value) : builder_(&b), value_(value) {}

  Builder& builder() const { return *builder_; }
  Value* value() const { return value_; }
  /// To whatever wraps a value, such as a lowering's result.
  template <typename T>
    requires std::is_class_v<T> && std::convertible_to<Value*, T>
  operator T() const {  // NOLINT(google-explicit-constructor)
    return value_;
  }

  DType dtype() const { return value_->dtype(); }
  const Shape& shape() const { return value_->shape(); }
  int64_t rank() const { return value_->rank(); }
  const Expr& dim(int64_t axis) const { return value_->dim(axis); }

  /// Another value of the same builder.
  Array with(Value* value) const { return {*builder_, value}; }
  /// An array as it is, and a number as a scalar of this type.
  Array like(const Operand& operand) const;
  Array to(DType dtype) const;
  /// As float32 if it is a narrower float: the steps of a formula must not round to 16 bits.
  Array precise() const;

  /// An operator of one input and no attributes.
  Array apply(Op op) const;
  Array equals(const Operand& other) const;
  Array differs(const Operand& other) const { return !equals(other); }
  /// False, of this shape, for what is no float.
  Array is_nan() const;
  Array is_inf() const;
  Array reduce(Op op, const Ints& axes, bool keep_dims = false) const;
  Array sum(const Ints& axes, bool keep_dims = false) const;

  Array reshape(const Shape& shape) const;
  Array flatten() const;
  Array expand(const Shape& shape) const;
  Array squeeze(const Ints& axes) const;
  Array unsqueeze(const Ints& axes) const;
  Array transpose(const Ints& order) const;
  Array swap_axes(int64_t first, int64_t second) const;
  Array move_axis(int64_t from, int64_t to) const;
  Array slice(int64_t axis, const Expr& start, const Expr& end, int64_t step = 1) const;
  Array flip(int64_t axis) const;
  Array select(int64_t axis, const Expr& index) const;
  Array gather(int64_t axis, const Array& indices) const;
  Array append(const Array& other, int64_t axis) const;
  /// A vector as an array of `rank` axes that runs along `axis`, ready to broadcast.
  Array along(int64_t axis, int64_t rank) const;
  /// 0, 1, ... along an axis, as int64, ready to broadcast with this array.
  Array positions(int64_t axis) const;

  Array operator-() const { return apply(Op::Neg); }
  Array operator!() const { return apply(Op::Not); }
  // clang-format off
  friend Array operator+(const Operand& x, const Operand& y) { return binary(Op::Add, x, y); }
  friend Array operator-(const Operand& x, const Operand& y) { return binary(Op::Sub, x, y); }
  friend Array operator*(const Operand& x, const Operand& y) { return binary(Op::Mul, x, y); }
  /// Integers truncate.
  friend Array operator/(const Operand& x, const Operand& y) { return binary(Op::Div, x, y); }
  /// Of integers. It takes the divisor's sign.
  friend Array operator%(const Operand& x, const Operand& y) { return binary(Op::Mod, x, y); }
  friend Array operator&(const Operand& x, const Operand& y) { return binary(Op::And, x, y); }
  friend Array operator|(const Operand& x, const Operand& y) { return binary(Op::Or, x, y); }
  friend Array operator^(const Operand& x, const Operand& y) { return binary(Op::Xor, x, y); }
  friend Array operator<(const Operand& x, const Operand& y) { return binary(Op::Less, x, y); }
  friend Array operator>(const Operand& x, const Operand& y) { return binary(Op::Greater, x, y); }
  friend Array operator<=(const Operand& x, const Operand& y) { return binary(Op::LessOrEqual, x, y); }
  friend Array operator>=(const Operand& x, const Operand& y) { return binary(Op::GreaterOrEqual, x, y); }
  friend Array minimum(const Operand& x, const Operand& y) { return binary(Op::Min, x, y); }
  friend Array maximum(const Operand& x, const Operand& y) { return binary(Op::Max, x, y); }
  friend Array power(const Operand& x, const Operand& y) { return binary(Op::Pow, x, y); }
  friend Array matmul(const Array& x, const Array& y) { return binary(Op::MatMul, x, y); }
  /// One of `x` and `y` is an array.
  friend Array where(const Array& condition, const Operand& x, const Operand& y) { return choose(condition, x, y); }
  // clang-format on

  /// One of `x` and `y` is an array. Of bools, Add and Max are Or, and Mul and Min are And.
  static Array binary(Op op, const Operand& x, const Operand& y);

 private:
  static Array choose(const Array& condition, const Operand& x, const Operand& y);
  static Array first_array(const Operand& x, const Operand& y);

  Builder* builder_;
  Value* value_;
};

/// A tensor of `shape` that holds `number` everywhere.
Array full(Builder& b, const Shape& shape, double number, DType dtype);
/// The constant vector of element(0), element(1), ...
Array tabulate(Builder& b, int64_t count, DType dtype,
               const std::function<double(double)>& element);
/// An int64 scalar that is only known at run time, as a symbolic integer.
Expr as_integer(const Array& scalar, sym::Range range = sym::kSizeRange);

}  // namespace onnxsmith::emit
