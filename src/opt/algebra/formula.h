// Reads nodes as the mathematics that they spell, whatever the order of their operands. Nothing
// here looks further than a few nodes.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>
#include <utility>

#include "ops/views.h"
#include "opt/algebra/families.h"

namespace onnxsmith::opt::algebra {

inline constexpr std::string_view kStepIsShared = "something else reads a step of the formula";
inline constexpr std::string_view kOperatorIsMissing =
    "the opset has no such operator for this type";

/// The two operands of a node in both orders.
using Operands = std::pair<Value*, Value*>;
std::array<Operands, 2> either_order(const Node& node);

/// The producer, if it is an `op` and the value has one reader.
Node* sole_producer(const Value* value, Op op);
/// Whether it has no output but the first.
bool has_one_output(const Node& node);

/// The value of a constant with one element that adds no axes to `beside`.
std::optional<double> scalar_beside(const Value* constant, const Value* beside);
/// Whether `actual` is `ideal`, written with six digits or rounded to `dtype`.
bool is_near(double actual, double ideal, DType dtype);
/// Whether the opset has the operator and it is as precise as a formula of this type. Attributes
/// and inner sums are float32, which rules float64 out.
bool can_fuse(const Builder& b, Op op, DType dtype);

/// How many nodes compute `root` from `leaves` and constants, if nothing else reads them.
std::optional<size_t> private_size(const Node& root, const Values& leaves);

/// slope * x + intercept
struct Line {
  Value* x = nullptr;
  double slope = 1;
  double intercept = 0;
};
/// Add, Sub, Mul or Div of floats with a scalar constant, or Neg.
std::optional<Line> as_step(const Node* node);
/// Goes back through the steps that have one reader. With none, it is the value itself.
Line as_line(Value* value);

/// coefficient * left * right
struct Product {
  double coefficient = 1;
  std::array<Operands, 2> orders;
};
std::optional<Product> as_product(const Node& node);

/// The coefficients of 1, x, x^2 and x^3.
using Cubic = std::array<double, 4>;
std::optional<Cubic> as_cubic(const Value* value, const Value* x);

// These give x, or null.
/// x^exponent by Pow, and by Mul, Sqrt, Reciprocal or Div where they can say it.
Value* base_of(const Value* value, double exponent);
/// 1 / sqrt(x)
Value* inverse_root_of(const Value* value);

/// Numerator and denominator of a Div, or of a Mul by a reciprocal.
std::optional<Operands> as_quotient(const Node& node);

/// A reduction that keeps its axes.
struct Reduction {
  Value* x = nullptr;
  Ints axes;
  bool operator==(const Reduction&) const = default;
};
std::optional<Reduction> as_reduction(const Value* value, Op op);
/// ReduceMean, GlobalAveragePool, or ReduceSum over the count.
std::optional<Reduction> as_mean(const Value* value);

}  // namespace onnxsmith::opt::algebra
