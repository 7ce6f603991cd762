#include "opt/algebra/formula.h"

#include <algorithm>
#include <cmath>

#include "emit/normalization.h"

namespace onnxsmith::opt::algebra {
namespace {

constexpr size_t kLargestFormula = 24;
constexpr int kDeepest = 5;

void collect_factors(const Node& node, int depth, double& coefficient, Values& factors) {
  const auto step = as_step(&node);
  if (step) coefficient *= step->slope;
  for (Value* operand : step ? Values{step->x} : node.inputs()) {
    const Node* inner = operand->only_reader() != nullptr ? operand->producer() : nullptr;
    const auto inner_step = as_step(inner);
    const bool multiplies = inner_step ? inner_step->intercept == 0 : inner && inner->is(Op::Mul);
    if (multiplies && depth < kDeepest && factors.size() <= 2) {
      collect_factors(*inner, depth + 1, coefficient, factors);
    } else {
      factors.push_back(operand);
    }
  }
}

std::optional<Cubic> times(const std::optional<Cubic>& a, const std::optional<Cubic>& b) {
  if (!a || !b) return std::nullopt;
  Cubic product{};
  for (size_t i = 0; i < product.size(); ++i) {
    for (size_t j = 0; j < product.size(); ++j) {
      const double term = (*a)[i] * (*b)[j];
      if (term == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += term;
    }
  }
  return product;
}

std::optional<Cubic> as_cubic(const Value* value, const Value* x, int depth) {
  if (value == x) return Cubic{0, 1, 0, 0};
  const Node* node = value->producer();
  if (node == nullptr || depth > kDeepest) return std::nullopt;
  const auto read = [&](const Value* operand) { return as_cubic(operand, x, depth + 1); };
  if (const auto step = as_step(node)) {
    auto scaled = times(read(step->x), Cubic{step->slope});
    if (scaled) scaled->front() += step->intercept;
    return scaled;
  }
  if (const Value* base = base_of(value, 2)) return times(read(base), read(base));
  if (const Value* base = base_of(value, 3)) {
    const auto once = read(base);
    return times(once, times(once, once));
  }
  if (node->is(Op::Mul)) return times(read(node->input(0)), read(node->input(1)));
  if (!node->is(Op::Add)) return std::nullopt;
  auto sum = read(node->input(0));
  const auto addend = read(node->input(1));
  if (!sum || !addend) return std::nullopt;
  for (size_t i = 0; i < sum->size(); ++i) (*sum)[i] += (*addend)[i];
  return sum;
}

}  // namespace

std::array<Operands, 2> either_order(const Node& node) {
  return {{{node.input(0), node.input(1)}, {node.input(1), node.input(0)}}};
}

Node* sole_producer(const Value* value, Op op) {
  return value->only_reader() != nullptr ? value->producer(op) : nullptr;
}

bool has_one_output(const Node& node) {
  return node.output() != nullptr &&
         std::all_of(node.outputs().begin() + 1, node.outputs().end(),
                     [](const Value* output) { return output == nullptr; });
}

std::optional<double> scalar_beside(const Value* constant, const Value* beside) {
  const Tensor* tensor = constant->constant();
  if (tensor == nullptr || tensor->size() != 1) return std::nullopt;
  if (tensor->rank() > (beside->has_shape() ? beside->rank() : 0)) return std::nullopt;
  return tensor->uniform_value();
}

bool is_near(double actual, double ideal, DType dtype) {
  return std::abs(actual - ideal) <= std::max(5e-6, epsilon(dtype)) * std::abs(ideal);
}

bool can_fuse(const Builder& b, Op op, DType dtype) {
  return is_float(dtype) && dtype != DType::Float64 && b.supports(op, dtype);
}

std::optional<size_t> private_size(const Node& root, const Values& leaves) {
  std::vector<const Node*> nodes = {&root};
  const auto inside = [&](const Node* node) {
    return std::count(nodes.begin(), nodes.end(), node) > 0;
  };
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (nodes.size() > kLargestFormula) return std::nullopt;
    for (const Value* input : nodes[i]->inputs()) {
      if (input == nullptr || input->producer() == nullptr || inside(input->producer())) continue;
      if (std::count(leaves.begin(), leaves.end(), input) == 0) nodes.push_back(input->producer());
    }
  }
  for (size_t i = 1; i < nodes.size(); ++i) {
    for (const ir::Use& use : nodes[i]->output()->uses()) {
      if (!inside(use.node)) return std::nullopt;
    }
  }
  return nodes.size();
}

std::optional<Line> as_step(const Node* node) {
  if (node == nullptr) return std::nullopt;
  const Op op = node->op();
  if (op != Op::Add && op != Op::Sub && op != Op::Mul && op != Op::Div && op != Op::Neg) {
    return std::nullopt;
  }
  if (!is_float(node->input(0)->dtype())) return std::nullopt;
  if (op == Op::Neg) return Line{node->input(0), -1};
  for (const auto& [x, constant] : either_order(*node)) {
    const auto c = scalar_beside(constant, x);
    if (!c || !std::isfinite(*c)) continue;
    const bool x_first = x == node->input(0);
    if (op == Op::Add) return Line{x, 1, *c};
    if (op == Op::Sub) return x_first ? Line{x, 1, -*c} : Line{x, -1, *c};
    if (op == Op::Mul) return Line{x, *c};
    if (x_first && *c != 0) return Line{x, 1 / *c};
  }
  return std::nullopt;
}

Line as_line(Value* value) {
  Line line{value};
  for (int depth = 0; depth < kDeepest && line.x->only_reader() != nullptr; ++depth) {
    const auto step = as_step(line.x->producer());
    if (!step) break;
    line = {step->x, line.slope * step->slope, line.slope * step->intercept + line.intercept};
  }
  return line;
}

std::optional<Product> as_product(const Node& node) {
  const auto step = as_step(&node);
  if (step ? step->intercept != 0 : !node.is(Op::Mul)) return std::nullopt;
  if (!is_float(node.output()->dtype())) return std::nullopt;
  double coefficient = 1;
  Values factors;
  collect_factors(node, 0, coefficient, factors);
  if (factors.size() != 2) return std::nullopt;
  return Product{coefficient, {{{factors[0], factors[1]}, {factors[1], factors[0]}}}};
}

std::optional<Cubic> as_cubic(const Value* value, const Value* x) { return as_cubic(value, x, 0); }

Value* base_of(const Value* value, double exponent) {
  const Node* node = value->producer();
  if (node == nullptr) return nullptr;
  Value* first = node->input(0);
  Value* second = node->input(1);
  switch (node->op()) {
    case Op::Pow:
      return scalar_beside(second, first) == exponent ? first : nullptr;
    case Op::Mul:
      return exponent == 2 && first == second ? first : nullptr;
    case Op::Sqrt:
      return exponent == 0.5 ? first : nullptr;
    case Op::Reciprocal:
      return exponent == -1 ? first : nullptr;
    case Op::Div:
      return exponent == -1 && scalar_beside(first, second) == 1 ? second : nullptr;
    default:
      return nullptr;
  }
}

Value* inverse_root_of(const Value* value) {
  const Value* root = base_of(value, -1);
  return root != nullptr ? base_of(root, 0.5) : base_of(value, -0.5);
}

std::optional<Operands> as_quotient(const Node& node) {
  if (!is_float(node.output()->dtype())) return std::nullopt;
  if (node.is(Op::Div)) return Operands{node.input(0), node.input(1)};
  if (!node.is(Op::Mul)) return std::nullopt;
  for (const auto& [numerator, reciprocal] : either_order(node)) {
    if (Value* denominator = base_of(reciprocal, -1)) return Operands{numerator, denominator};
  }
  return std::nullopt;
}

std::optional<Reduction> as_reduction(const Value* value, Op op) {
  const Node* node = value->producer(op);
  const auto reduce = node != nullptr ? ops::as_reduce(*node) : std::nullopt;
  if (!reduce || !reduce->keep_dims || reduce->axes.empty()) return std::nullopt;
  return Reduction{node->input(0), reduce->axes};
}

std::optional<Reduction> as_mean(const Value* value) {
  if (const Node* pool = value->producer(Op::GlobalAveragePool)) {
    Value* x = pool->input(0);
    if (!x->has_shape() || x->rank() < 3) return std::nullopt;
    return Reduction{x, emit::axes_from(2, x->rank())};
  }
  const auto step = as_step(value->producer());
  if (!step) return as_reduction(value, Op::ReduceMean);

  auto sum = as_reduction(step->x, Op::ReduceSum);
  if (!sum || step->intercept != 0) return std::nullopt;
  double count = 1;
  for (const int64_t axis : sum->axes) {
    count *= static_cast<double>(sum->x->dim(axis).constant().value_or(0));
  }
  // Closer than `is_near`, which would take n - 1 for a large n.
  return std::abs(step->slope * count - 1) <= epsilon(DType::Float32) ? sum : std::nullopt;
}

}  // namespace onnxsmith::opt::algebra
