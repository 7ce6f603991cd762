// What a lowering sees: one call of an operator, with its arguments as they are at that point.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "emit/builder.h"

namespace onnxsmith::aten {

using emit::Builder;
using ir::Op;
using ir::Shape;
using ir::Value;
using ir::Values;
using sym::Expr;

/// A Python float or bool that is only known at run time, as a float64 or bool value of rank 0. It
/// promotes as a number, not as a tensor. Integers are always expressions.
struct RuntimeNumber {
  Value* value = nullptr;
};

/// A complex tensor, as two float tensors of one shape.
struct Complex {
  Value* real = nullptr;
  Value* imag = nullptr;
};

/// An argument or a result.
class Datum {
 public:
  using List = std::vector<Datum>;

  // NOLINTBEGIN(google-explicit-constructor): a lowering just returns what it has.
  /// None.
  Datum() = default;
  /// None if it is null.
  Datum(Value* tensor);
  Datum(Expr integer);
  Datum(RuntimeNumber number);
  Datum(Complex tensor);
  Datum(List items);
  Datum(const Values& tensors);
  // NOLINTEND(google-explicit-constructor)
  explicit Datum(bool flag);
  explicit Datum(double real);
  explicit Datum(std::string text);
  explicit Datum(DType dtype);
  Datum(const Datum&);
  Datum(Datum&&) noexcept;
  Datum& operator=(const Datum&);
  Datum& operator=(Datum&&) noexcept;
  ~Datum();

  bool is_none() const { return value_.index() == 0; }
  /// Null unless it is a real tensor.
  Value* tensor() const;
  /// Null unless it holds a T: Expr, bool, double, RuntimeNumber, Complex, std::string, DType or
  /// List.
  template <typename T>
  const T* get() const {
    return std::get_if<T>(&value_);
  }
  /// A bool, integer or float that is known now.
  std::optional<double> number() const;

 private:
  std::variant<std::monostate, Value*, Expr, bool, double, RuntimeNumber, Complex, std::string,
               DType, List>
      value_;
};

struct NamedDatum {
  std::string_view name;
  Datum datum;
};

/// Arguments go by their names in the operator's schema. One that is None or was not given is
/// absent: the accessors with a default give that, and the others throw. They throw `Unsupported`
/// for a symbolic integer or a run-time number where a constant is asked for.
class Call {
 public:
  Call(std::string_view target, std::vector<NamedDatum> arguments);

  /// "aten.add.Tensor". For an in-place call, the operator that it stands for.
  std::string_view target() const { return target_; }
  const std::vector<NamedDatum>& arguments() const { return arguments_; }

  /// Whether an argument, or an item of one, is a complex tensor or type.
  bool is_complex() const;
  bool has(std::string_view name) const { return !(*this)[name].is_none(); }
  /// None if it is absent.
  const Datum& operator[](std::string_view name) const;

  Value* tensor(std::string_view name) const;
  /// Null if it is absent.
  Value* optional_tensor(std::string_view name) const;
  /// An element that is None is null.
  Values tensors(std::string_view name) const;
  /// Throws if an element is None.
  Values required_tensors(std::string_view name) const;

  /// A SymInt.
  Expr size(std::string_view name) const;
  Expr size(std::string_view name, const Expr& otherwise) const;
  /// A single integer counts as a list of one, here and in `integers`.
  Shape sizes(std::string_view name) const;
  int64_t integer(std::string_view name) const;
  int64_t integer(std::string_view name, int64_t otherwise) const;
  Ints integers(std::string_view name) const;
  Ints integers(std::string_view name, Ints otherwise) const;
  double real(std::string_view name) const;
  double real(std::string_view name, double otherwise) const;
  std::vector<double> reals(std::string_view name) const;
  bool flag(std::string_view name, bool otherwise) const;
  std::string text(std::string_view name, std::string_view otherwise) const;
  DType dtype(std::string_view name, DType otherwise) const;

 private:
  std::string_view target_;
  std::vector<NamedDatum> arguments_;
};

/// A damaged file may give any rank, so this comes before a shape is indexed. `dim` checks itself.
void require_rank(const Value* x, int64_t least, int64_t most);
/// Makes an axis not negative, as PyTorch does: a tensor of rank 0 has axes 0 and -1.
int64_t wrap_axis(int64_t axis, int64_t rank);

}  // namespace onnxsmith::aten
