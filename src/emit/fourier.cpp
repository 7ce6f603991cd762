#include "emit/fourier.h"

#include <cmath>
#include <numbers>

#include "emit/arithmetic.h"
#include "emit/layout.h"
#include "ops/schema.h"

namespace onnxsmith::emit {
namespace {

/// Up to this length a transform is a matrix product, which every runtime has.
constexpr int64_t kLongestByMatrix = 1024;
constexpr double kTurn = 2 * std::numbers::pi;

/// The cosine (Op::Cos) or sine of k / length of a turn, for each k below `length`.
Array unit_circle(Builder& b, Op op, const Expr& length, DType dtype) {
  const auto count = length.constant();
  if (!count) return (Array(b, iota(b, length)).to(dtype) / length * kTurn).apply(op);
  return tabulate(b, *count, dtype, [&](double k) {
    const double angle = kTurn * k / static_cast<double>(*count);
    const double value = op == Op::Cos ? std::cos(angle) : std::sin(angle);
    return std::abs(value) < 1e-15 ? 0 : value;
  });
}

Planes by_matrix(const Planes& x, const Expr& length, const Expr& bins, bool inverse) {
  Builder& b = x.real.builder();
  const Array steps = x.real.positions(-1).unsqueeze({1}) * Array(b, iota(b, bins)) % length;
  const Array circle = unit_circle(b, Op::Sin, length, x.real.dtype());
  const Array sines = (inverse ? circle : -circle).gather(0, steps);
  const Array cosines = unit_circle(b, Op::Cos, length, x.real.dtype()).gather(0, steps);
  if (!x.imag) return {matmul(x.real, cosines), matmul(x.real, sines)};
  return {matmul(x.real, cosines) - matmul(*x.imag, sines),
          matmul(x.real, sines) + matmul(*x.imag, cosines)};
}

Planes by_operator(const Planes& x, const Expr& length, const Expr& bins, bool inverse) {
  Builder& b = x.real.builder();
  Shape shape = x.real.shape();
  const Expr rows = sym::product(std::span(shape).first(shape.size() - 1));
  // In [rows, length, 2], the middle axis is DFT's default at every opset.
  const Planes columns =
      x.map([&](const Array& part) { return part.reshape({rows, shape.back(), 1}); });
  const Array pairs = columns.imag ? columns.real.append(*columns.imag, 2) : columns.real;
  Value* padded = pad(b, pairs.value(), {0, 0, 0}, {0, length - shape.back(), 0});
  Array result =
      pairs.with(b.op(Op::DFT, {padded}, {{"inverse", int64_t{inverse}}})).slice(1, 0, bins);
  if (inverse) result = result * length;
  shape.back() = bins;
  return {result.select(2, 0).reshape(shape), result.select(2, 1).reshape(shape)};
}

}  // namespace

Planes fourier_transform(const Planes& x, int64_t axis, const Expr& length, const Expr& bins,
                         bool inverse) {
  const Planes rows =
      x.map([&](const Array& part) { return part.slice(axis, 0, length).move_axis(axis, -1); });
  const bool is_short = sym::known_at_most(length, kLongestByMatrix);
  const auto transform =
      is_short || !ops::exists(Op::DFT, x.real.builder().opset()) ? by_matrix : by_operator;
  return transform(rows, length, bins, inverse).map([&](const Array& part) {
    return part.move_axis(-1, axis);
  });
}

}  // namespace onnxsmith::emit
