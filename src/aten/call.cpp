#include "aten/call.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "ops/views.h"

namespace onnxsmith::aten {
namespace {

[[noreturn]] void wrong_kind(std::string_view name, const Datum& datum, std::string_view wanted) {
  if (datum.is_none()) fail("argument {} is missing", quote(name));
  const Expr* integer = datum.get<Expr>();
  if (datum.get<RuntimeNumber>() != nullptr || (integer != nullptr && !integer->is_constant())) {
    unsupported("argument {} is only known at run time, and ONNX needs {} here", quote(name),
                wanted);
  }
  unsupported("argument {} is not {}", quote(name), wanted);
}

Expr as_size(std::string_view name, const Datum& datum) {
  if (const Expr* integer = datum.get<Expr>()) return *integer;
  if (const bool* flag = datum.get<bool>()) return *flag ? 1 : 0;
  // Tracing computes sizes as tensors of rank 0.
  const Value* tensor = datum.tensor();
  if (tensor != nullptr && tensor->contents && tensor->contents->size() == 1) {
    return tensor->contents->front();
  }
  wrong_kind(name, datum, "an integer");
}

int64_t as_integer(std::string_view name, const Datum& datum) {
  const Expr size = as_size(name, datum);
  if (!size.is_constant()) wrong_kind(name, size, "a constant integer");
  return *size.constant();
}

double as_real(std::string_view name, const Datum& datum) {
  if (const auto number = datum.number()) return *number;
  if (const auto element = ops::constant_scalar(datum.tensor())) return *element;
  wrong_kind(name, datum, "a constant number");
}

template <typename T>
std::vector<T> as_list(std::string_view name, const Datum& datum,
                       T (*convert)(std::string_view, const Datum&)) {
  const auto* items = datum.get<Datum::List>();
  if (items == nullptr) return {convert(name, datum)};
  std::vector<T> converted;
  converted.reserve(items->size());
  for (const Datum& item : *items) converted.push_back(convert(name, item));
  return converted;
}

Value* as_optional_tensor(std::string_view name, const Datum& datum) {
  if (datum.tensor() == nullptr && !datum.is_none()) wrong_kind(name, datum, "a tensor");
  return datum.tensor();
}

bool holds_complex(const Datum& datum) {
  if (const auto* items = datum.get<Datum::List>())
    return std::ranges::any_of(*items, holds_complex);
  const DType* dtype = datum.get<DType>();
  return datum.get<Complex>() != nullptr || (dtype != nullptr && is_complex(*dtype));
}

}  // namespace

Datum::Datum(Value* tensor) {
  if (tensor != nullptr) value_ = tensor;
}
Datum::Datum(Expr integer) : value_(std::move(integer)) {}
Datum::Datum(RuntimeNumber number) : value_(number) {}
Datum::Datum(Complex tensor) : value_(tensor) {}
Datum::Datum(List items) : value_(std::move(items)) {}
Datum::Datum(const Values& tensors) : value_(List(tensors.begin(), tensors.end())) {}
Datum::Datum(bool flag) : value_(flag) {}
Datum::Datum(double real) : value_(real) {}
Datum::Datum(std::string text) : value_(std::move(text)) {}
Datum::Datum(DType dtype) : value_(dtype) {}
Datum::Datum(const Datum&) = default;
Datum::Datum(Datum&&) noexcept = default;
Datum& Datum::operator=(const Datum&) = default;
Datum& Datum::operator=(Datum&&) noexcept = default;
Datum::~Datum() = default;

Value* Datum::tensor() const {
  Value* const* value = get<Value*>();
  return value != nullptr ? *value : nullptr;
}

std::optional<double> Datum::number() const {
  if (const double* real = get<double>()) return *real;
  if (const bool* flag = get<bool>()) return *flag ? 1.0 : 0.0;
  const Expr* integer = get<Expr>();
  if (integer == nullptr || !integer->is_constant()) return std::nullopt;
  return static_cast<double>(*integer->constant());
}

Call::Call(std::string_view target, std::vector<NamedDatum> arguments)
    : target_(target), arguments_(std::move(arguments)) {}

bool Call::is_complex() const {
  return std::ranges::any_of(arguments_, holds_complex, &NamedDatum::datum);
}

const Datum& Call::operator[](std::string_view name) const {
  static const Datum none;
  for (const NamedDatum& argument : arguments_) {
    if (argument.name == name) return argument.datum;
  }
  return none;
}

Value* Call::tensor(std::string_view name) const {
  const Datum& datum = (*this)[name];
  if (datum.tensor() == nullptr) wrong_kind(name, datum, "a tensor");
  return datum.tensor();
}

Value* Call::optional_tensor(std::string_view name) const {
  return as_optional_tensor(name, (*this)[name]);
}

Values Call::tensors(std::string_view name) const {
  const Datum& datum = (*this)[name];
  if (datum.is_none()) wrong_kind(name, datum, "a list of tensors");
  return as_list(name, datum, as_optional_tensor);
}

Values Call::required_tensors(std::string_view name) const {
  Values all = tensors(name);
  if (std::ranges::count(all, nullptr) > 0) fail("the list of tensors holds None");
  return all;
}

Expr Call::size(std::string_view name) const { return as_size(name, (*this)[name]); }

Expr Call::size(std::string_view name, const Expr& otherwise) const {
  return has(name) ? size(name) : otherwise;
}

Shape Call::sizes(std::string_view name) const { return as_list(name, (*this)[name], as_size); }

int64_t Call::integer(std::string_view name) const { return as_integer(name, (*this)[name]); }

int64_t Call::integer(std::string_view name, int64_t otherwise) const {
  return has(name) ? integer(name) : otherwise;
}

Ints Call::integers(std::string_view name) const {
  return as_list(name, (*this)[name], as_integer);
}

Ints Call::integers(std::string_view name, Ints otherwise) const {
  return has(name) ? integers(name) : std::move(otherwise);
}

double Call::real(std::string_view name) const { return as_real(name, (*this)[name]); }

double Call::real(std::string_view name, double otherwise) const {
  return has(name) ? real(name) : otherwise;
}

std::vector<double> Call::reals(std::string_view name) const {
  return as_list(name, (*this)[name], as_real);
}

bool Call::flag(std::string_view name, bool otherwise) const {
  return has(name) ? real(name) != 0 : otherwise;
}

std::string Call::text(std::string_view name, std::string_view otherwise) const {
  const Datum& datum = (*this)[name];
  if (datum.is_none()) return std::string(otherwise);
  if (const auto* text = datum.get<std::string>()) return *text;
  wrong_kind(name, datum, "a string");
}

DType Call::dtype(std::string_view name, DType otherwise) const {
  const Datum& datum = (*this)[name];
  if (datum.is_none()) return otherwise;
  if (const DType* dtype = datum.get<DType>()) return *dtype;
  wrong_kind(name, datum, "a data type");
}

void require_rank(const Value* x, int64_t least, int64_t most) {
  if (x->rank() < least || x->rank() > most) fail("it takes no tensor of rank {}", x->rank());
}

int64_t wrap_axis(int64_t axis, int64_t rank) {
  const int64_t count = std::max<int64_t>(rank, 1);
  if (axis < -count || axis >= count) fail("a tensor of rank {} has no axis {}", rank, axis);
  return axis < 0 ? axis + count : axis;
}

}  // namespace onnxsmith::aten
