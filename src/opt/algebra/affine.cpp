#include "opt/algebra/affine.h"

#include <algorithm>
#include <cmath>

#include "emit/floats.h"
#include "opt/algebra/activations.h"
#include "opt/algebra/formula.h"
#include "opt/algebra/layers.h"
#include "opt/algebra/norms.h"
#include "tensor/recipes.h"

namespace onnxsmith::opt::algebra {
namespace {

/// Coefficients are read, so a larger constant counts as a weight.
constexpr int64_t kMostCoefficients = 1 << 18;

Tensor number(double value, int64_t rank) {
  return Tensor::from_doubles(DType::Float64, Ints(rank, 1), {&value, 1});
}

std::optional<Affine> batch_norm(const Node& node) {
  Value* x = node.input(0);
  if (!parameter_axes(node)) return std::nullopt;
  std::vector<Doubles> parameters;
  for (size_t i = 1; i <= 4; ++i) {
    const Tensor* tensor = node.input(i) != nullptr ? node.input(i)->constant() : nullptr;
    if (tensor == nullptr || tensor->rank() != 1) return std::nullopt;
    parameters.push_back(tensor->to_doubles());
    if (parameters.back().size() != parameters.front().size()) return std::nullopt;
  }
  Doubles& scale = parameters[0];
  Doubles& shift = parameters[1];
  const Doubles& mean = parameters[2];
  const Doubles& variance = parameters[3];
  const double epsilon = node.attributes.real("epsilon", kDefaultEpsilon);
  for (size_t i = 0; i < scale.size(); ++i) {
    scale[i] /= std::sqrt(variance[i] + epsilon);
    shift[i] -= mean[i] * scale[i];
  }
  Ints dims(x->rank(), 1);
  dims[1] = std::ssize(scale);
  return Affine{x, Tensor::from_doubles(DType::Float64, dims, scale),
                Tensor::from_doubles(DType::Float64, dims, shift), true, true};
}

std::optional<Affine> arithmetic(const Node& node, Value* x, const Tensor& constant) {
  const int64_t rank = x->rank();
  if (constant.rank() > rank || constant.size() > kMostCoefficients) return std::nullopt;
  Ints dims = constant.dims();
  dims.insert(dims.begin(), rank - constant.rank(), 1);
  const Tensor c = tensor::reshape(tensor::cast(constant, DType::Float64), dims);
  const Tensor one = number(1, rank);
  const Tensor zero = number(0, rank);
  if (node.is(Op::Mul)) return Affine{x, c, zero, true, false};
  if (node.is(Op::Add)) return Affine{x, one, c, false, true};
  if (x != node.input(0)) {
    if (node.is(Op::Div)) return std::nullopt;
    return Affine{x, number(-1, rank), c, true, true};
  }
  if (node.is(Op::Div)) return Affine{x, tensor::divide(one, c), zero, true, false};
  return Affine{x, one, tensor::subtract(zero, c), false, true};
}

std::optional<Doubles> along_axis(const Tensor& values, int64_t axis, int64_t channels) {
  if (values.size() == 1) return Doubles(channels, values.to_doubles().front());
  if (values.size() != channels || values.dims()[axis] != channels) return std::nullopt;
  return values.to_doubles();
}

bool is_float_of_known_rank(const Value* x) {
  return x->has_shape() && is_float(x->dtype()) && is_arithmetic(x->dtype());
}

}  // namespace

std::optional<Affine> as_affine(const Node* node) {
  if (node == nullptr) return std::nullopt;
  switch (node->op()) {
    case Op::BatchNormalization:
      return is_float_of_known_rank(node->input(0)) ? batch_norm(*node) : std::nullopt;
    case Op::Neg: {
      Value* x = node->input(0);
      if (!is_float_of_known_rank(x)) return std::nullopt;
      return Affine{x, number(-1, x->rank()), number(0, x->rank()), true, false};
    }
    case Op::Add:
    case Op::Sub:
    case Op::Mul:
    case Op::Div:
      for (const auto& [x, other] : either_order(*node)) {
        if (other->constant() && !x->constant() && is_float_of_known_rank(x)) {
          return arithmetic(*node, x, *other->constant());
        }
      }
      return std::nullopt;
    default:
      return std::nullopt;
  }
}

std::optional<Coefficients> along_axis(const Affine& affine, int64_t axis, int64_t channels) {
  auto scale = along_axis(affine.scale, axis, channels);
  auto shift = along_axis(affine.shift, axis, channels);
  if (!scale || !shift) return std::nullopt;
  return Coefficients{std::move(*scale), std::move(*shift)};
}

double magnitude(std::span<const double> values) {
  double largest = 0;
  for (const double value : values) {
    largest = std::isnan(value) ? emit::kInfinite : std::max(largest, std::abs(value));
  }
  return largest;
}

bool is_moderate(std::span<const double> factors, DType dtype) {
  // Single channels may be switched off; what counts is the strongest.
  const double largest = magnitude(factors);
  const double limit = dtype == DType::Float16 ? 0x1p8 : 0x1p40;
  return largest <= limit && (largest >= 1 / limit || largest == 0);
}

bool ends_formula(const Node& node) {
  if (const auto gelu = as_gelu(node)) return gelu->has_right_constants;
  const Node* step = &node;
  // A normalization may be followed by a Cast, its scale and its bias.
  for (const Op op : {Op::Add, Op::Mul, Op::Cast}) {
    if (!step->is(op) || as_norm(*step)) continue;
    const Value* operand = step->input(step->input(0)->constant() && op != Op::Cast ? 1 : 0);
    step = operand->producer();
    if (step == nullptr) return false;
  }
  return as_norm(*step).has_value();
}

}  // namespace onnxsmith::opt::algebra
