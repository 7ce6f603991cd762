#include "emit/transcendental.h"

#include <cmath>
#include <numbers>
#include <vector>

namespace onnxsmith::emit {
namespace {

constexpr long double kPi = std::numbers::pi_v<long double>;
/// x = kSpread * (1 + t) / (1 - t) maps [-1, 1] to all x that are not negative.
constexpr double kSpread = 3;

long double scaled_erfc_of(long double x) {
  if (x < 20) return std::exp(x * x) * std::erfc(x);
  // Laplace's continued fraction, where the factors above would leave a double's range.
  long double tail = x;
  for (int k = 40; k > 0; --k) tail = x + k / 2.0L / tail;
  return 1 / (std::sqrt(kPi) * tail);
}

Array with_sign_of(const Array& x, const Array& magnitude) { return magnitude * x.apply(Op::Sign); }

Array erf(const Array& x) {
  const Array size = x.apply(Op::Abs);
  const Array near = x * approximate(2 * x * x - 1, 7, [](long double t) {
                       const long double at = std::sqrt((t + 1) / 2);
                       return std::erf(at) / at;
                     });
  return where(size < 1, near, with_sign_of(x, 1 - erfc(size)));
}

Array atan(const Array& x) {
  // One Newton step from the float32 result more than doubles its digits.
  const Array rough = x.to(DType::Float32).apply(Op::Atan).to(x.dtype());
  const Array sine = rough.apply(Op::Sin);
  const Array cosine = rough.apply(Op::Cos);
  const Array finite = maximum(minimum(x, 1e300), -1e300);
  return rough + (finite * cosine - sine) / (cosine + finite * sine);
}

/// log(x + sqrt(x * x + c)) for so large an x that c does not count, else `near`.
Array unless_huge(const Array& x, const Array& near) {
  return where(x > 1e9, x.apply(Op::Log) + std::numbers::ln2, near);
}

std::optional<Array> compose(Op op, const Array& x) {
  const auto root = [](const Array& square) { return square.apply(Op::Sqrt); };
  switch (op) {
    case Op::Erf:
      return erf(x);
    case Op::Tan:
      return x.apply(Op::Sin) / x.apply(Op::Cos);
    case Op::Atan:
      return atan(x);
    case Op::Asin:
      return atan(x / root((1 - x) * (1 + x)));
    case Op::Acos:
      return 2 * atan(root((1 - x) / (1 + x)));
    case Op::Cosh:
      return 0.5 * (x.apply(Op::Exp) + (-x).apply(Op::Exp));
    case Op::Sinh:
      return 0.5 * (expm1(x) - expm1(-x));
    case Op::Asinh: {
      const Array size = x.apply(Op::Abs);
      return with_sign_of(x, unless_huge(size, log1p(size + x * x / (1 + root(1 + x * x)))));
    }
    case Op::Acosh:
      return unless_huge(x, log1p(x - 1 + root(x - 1) * root(x + 1)));
    case Op::Atanh:
      return 0.5 * (log1p(x) - log1p(-x));
    default:
      return std::nullopt;
  }
}

}  // namespace

Array real_function(Op op, const Array& x) {
  if (x.dtype() == DType::Float64 && !x.builder().supports(op, x.dtype())) {
    if (const auto composed = compose(op, x)) return *composed;
  }
  return x.apply(op);
}

Array log1p(const Array& x) {
  // `kept` is the part of x that survives in the sum; the quotient makes up for the rest.
  const Array sum = x + 1;
  const Array kept = sum - 1;
  const Array logarithm = sum.apply(Op::Log);
  return where(kept.equals(x), logarithm, where(kept.equals(0), x, logarithm * (x / kept)));
}

Array expm1(const Array& x) { return (x * 0.5).apply(Op::Tanh) * (x.apply(Op::Exp) + 1); }

Array erfc(const Array& x) {
  const Array tail = (-(x * x)).apply(Op::Exp) * scaled_erfc(x.apply(Op::Abs));
  return where(x < 0, 2 - tail, tail);
}

Array scaled_erfc(const Array& x) {
  const Array shifted = x + kSpread;
  const Array flat = approximate(1 - 2 * kSpread / shifted, 11, [](long double t) {
    const long double at = kSpread * (1 + t) / (1 - t);
    return scaled_erfc_of(at) * (at + kSpread);
  });
  return flat / shifted;
}

Array approximate(const Array& t, int terms, long double (*function)(long double)) {
  if (t.dtype() == DType::Float64) terms = terms * 9 / 4;
  std::vector<long double> coefficients(terms);
  for (int node = 0; node < terms; ++node) {
    const long double angle = kPi * (node + 0.5L) / terms;
    const long double weight = 2 * function(std::cos(angle)) / terms;
    for (int k = 0; k < terms; ++k) coefficients[k] += weight * std::cos(k * angle);
  }
  // Clenshaw's recurrence.
  const Array twice = 2 * t;
  Array later = t.like(static_cast<double>(coefficients[terms - 1]));
  Array next = twice * later + static_cast<double>(coefficients[terms - 2]);
  for (int k = terms - 3; k > 0; --k) {
    const Array current = twice * next - later + static_cast<double>(coefficients[k]);
    later = next;
    next = current;
  }
  return t * next - later + static_cast<double>(coefficients[0] / 2);
}

}  // namespace onnxsmith::emit
