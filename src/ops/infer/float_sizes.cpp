// Exporters compute sizes in floating point: Cast(Floor(Div(Cast(n), 2))). Floats carry no
// contents, so the node that needs an integer looks back along such a chain.
#include <algorithm>
#include <cmath>

#include "ops/infer/inference.h"

namespace onnxsmith::ops {
namespace {

using Ratios = std::vector<Ratio>;

constexpr int64_t kLongestList = 8;

bool is_power_of_two(const Expr& expr) {
  const int64_t number = expr.constant().value_or(0);
  return number > 0 && (number & (number - 1)) == 0;
}

/// Whether the type holds the ratio itself. A quotient that it does not hold is still rounded to
/// the right integer, as long as dividend and divisor are exact.
bool is_exact(const Ratio& ratio, DType dtype) {
  return is_power_of_two(ratio.denominator) && fits(ratio.numerator, dtype);
}

std::optional<Ratio> calculate(Op op, const Ratio& a, const Ratio& b, DType dtype) {
  if (!is_exact(a, dtype) || !is_exact(b, dtype)) return std::nullopt;
  const Expr left = a.numerator * b.denominator;
  const Expr right = b.numerator * a.denominator;
  const Expr common = a.denominator * b.denominator;
  if (op == Op::Div) {
    const bool rounds_right = right.range().min > 0 && fits(left, dtype) && fits(right, dtype);
    return rounds_right ? std::optional(Ratio{left, right}) : std::nullopt;
  }
  Ratio result = {a.numerator * b.numerator, common};
  if (op == Op::Add) result.numerator = left + right;
  if (op == Op::Sub) result.numerator = left - right;
  if (op == Op::Min) result.numerator = sym::min(left, right);
  if (op == Op::Max) result.numerator = sym::max(left, right);
  return is_exact(result, dtype) ? std::optional(result) : std::nullopt;
}

/// Follows the producers of a float tensor of rank 0 or 1, for a limited number of nodes.
class Evaluator {
 public:
  std::optional<Ratios> evaluate(const ir::Value* value) {
    if (value == nullptr || --steps_ < 0 || !value->has_shape() || value->rank() > 1) {
      return std::nullopt;
    }
    const auto size = static_size(value);
    if (!size || *size > kLongestList || !is_arithmetic(value->dtype())) return std::nullopt;
    auto ratios = evaluate_small(*value);
    return ratios && std::ssize(*ratios) == *size ? ratios : std::nullopt;
  }

 private:
  std::optional<Ratios> evaluate_small(const ir::Value& value) {
    Ratios ratios;
    if (!is_float(value.dtype())) {
      if (!value.contents) return std::nullopt;
      for (const Expr& element : *value.contents) ratios.push_back({element});
      return ratios;
    }
    if (const auto tensor = constant_tensor(&value)) {
      for (const double number : tensor->to_doubles()) {
        const auto ratio = to_ratio(number);
        if (!ratio) return std::nullopt;
        ratios.push_back(*ratio);
      }
      return ratios;
    }
    if (value.producer() == nullptr) return std::nullopt;
    const ir::Node& node = *value.producer();
    switch (node.op()) {
      case Op::Identity:
      case Op::Reshape:
      case Op::Squeeze:
      case Op::Unsqueeze:
        return evaluate(node.input(0));
      case Op::Cast:
      case Op::CastLike:
      case Op::Ceil:
      case Op::Floor:
      case Op::Neg:
        return unary(node, value.dtype());
      case Op::Add:
      case Op::Div:
      case Op::Max:
      case Op::Min:
      case Op::Mul:
      case Op::Sub:
        return binary(node, value.dtype());
      case Op::Clip:
        return clip(node, value.dtype());
      case Op::Concat:
        return concatenate(node);
      default:
        return std::nullopt;
    }
  }

  std::optional<Ratios> unary(const ir::Node& node, DType dtype) {
    auto ratios = evaluate(node.input(0));
    if (!ratios) return std::nullopt;
    const bool converts = node.input(0)->dtype() != dtype;
    for (Ratio& ratio : *ratios) {
      if (node.is(Op::Floor)) ratio = {sym::floor_div(ratio.numerator, ratio.denominator)};
      if (node.is(Op::Ceil)) ratio = {sym::ceil_div(ratio.numerator, ratio.denominator)};
      if (node.is(Op::Neg)) ratio.numerator = -ratio.numerator;
      if (converts && !is_exact(ratio, dtype)) return std::nullopt;
    }
    return ratios;
  }

  std::optional<Ratios> binary(const ir::Node& node, DType dtype) {
    if (node.inputs().size() != 2) return std::nullopt;
    return combine(node.op(), evaluate(node.input(0)), node.input(1), dtype);
  }

  std::optional<Ratios> clip(const ir::Node& node, DType dtype) {
    if (!node.attributes.empty()) return std::nullopt;
    auto ratios = evaluate(node.input(0));
    if (node.input(1) != nullptr) ratios = combine(Op::Max, ratios, node.input(1), dtype);
    return node.input(2) != nullptr ? combine(Op::Min, ratios, node.input(2), dtype) : ratios;
  }

  std::optional<Ratios> combine(Op op, const std::optional<Ratios>& a, const ir::Value* second,
                                DType dtype) {
    const auto b = a ? evaluate(second) : std::nullopt;
    if (!b || a->empty() || b->empty()) return std::nullopt;
    Ratios ratios;
    for (size_t i = 0; i < std::max(a->size(), b->size()); ++i) {
      const auto ratio = calculate(op, (*a)[i % a->size()], (*b)[i % b->size()], dtype);
      if (!ratio) return std::nullopt;
      ratios.push_back(*ratio);
    }
    return ratios;
  }

  std::optional<Ratios> concatenate(const ir::Node& node) {
    Ratios ratios;
    for (const ir::Value* input : node.inputs()) {
      const auto part = evaluate(input);
      if (!part) return std::nullopt;
      ratios.insert(ratios.end(), part->begin(), part->end());
    }
    return ratios;
  }

  int steps_ = 48;
};

}  // namespace

std::optional<Ratio> to_ratio(double number) {
  constexpr int64_t kLargestDenominator = 1024;
  constexpr double kLargestNumerator = 1 << 30;
  for (int64_t denominator = 1; denominator <= kLargestDenominator; denominator *= 2) {
    const double numerator = number * static_cast<double>(denominator);
    if (std::abs(numerator) <= kLargestNumerator && numerator == std::floor(numerator)) {
      return Ratio{static_cast<int64_t>(numerator), denominator};
    }
  }
  return std::nullopt;
}

std::optional<std::vector<Ratio>> exact_floats(const ir::Value& value) {
  auto ratios = Evaluator().evaluate(&value);
  const auto exact = [&](const Ratio& ratio) { return is_exact(ratio, value.dtype()); };
  return ratios && std::ranges::all_of(*ratios, exact) ? ratios : std::nullopt;
}

std::optional<Elements> truncated_floats(const ir::Value& value) {
  const auto ratios = Evaluator().evaluate(&value);
  if (!ratios) return std::nullopt;
  Elements elements;
  for (const Ratio& ratio : *ratios) {
    const auto element = truncating_div(ratio.numerator, ratio.denominator);
    elements.push_back(element ? *element : Expr::unknown({}));
  }
  return elements;
}

}  // namespace onnxsmith::ops
