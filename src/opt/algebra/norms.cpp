// Normalizations that are written out, back into one operator. Each is first fused with a scale of
// one; the Mul and Add that follow are then merged into it.
#include "opt/algebra/norms.h"

#include <algorithm>
#include <cmath>

#include "emit/arithmetic.h"
#include "emit/layout.h"
#include "emit/normalization.h"
#include "opt/algebra/formula.h"
#include "opt/algebra/layers.h"
#include "tensor/recipes.h"

namespace onnxsmith::opt::algebra {
namespace {

/// The x and axes of mean(x^2).
std::optional<Reduction> as_mean_square(const Value* value) {
  const auto mean = as_mean(value);
  Value* base = mean ? base_of(mean->x, 2) : nullptr;
  if (base == nullptr) return std::nullopt;
  return Reduction{base, mean->axes};
}

/// The x and axes of x - mean(x).
std::optional<Reduction> as_centred(const Value* value) {
  const Node* sub = value->producer(Op::Sub);
  auto mean = sub != nullptr ? as_mean(sub->input(1)) : std::nullopt;
  return mean && mean->x == sub->input(0) ? mean : std::nullopt;
}

/// The x and axes of mean((x - mean(x))^2) or mean(x^2) - mean(x)^2, which may be kept above 0.
std::optional<Reduction> as_variance(const Value* value) {
  if (const Node* max = value->producer(Op::Max); max != nullptr && max->inputs().size() == 2) {
    for (const auto& [inner, floor] : either_order(*max)) {
      if (scalar_beside(floor, inner) == 0) value = inner;
    }
  }
  if (const Node* sub = value->producer(Op::Sub)) {
    auto square = as_mean_square(sub->input(0));
    const Value* mean = base_of(sub->input(1), 2);
    return mean != nullptr && as_mean(mean) == square ? square : std::nullopt;
  }
  const auto square = as_mean_square(value);
  auto centred = square ? as_centred(square->x) : std::nullopt;
  return centred && centred->axes == square->axes ? centred : std::nullopt;
}

/// The two terms of spread + epsilon.
std::optional<Line> as_guarded(const Value* value) {
  const auto step = value != nullptr ? as_step(value->producer()) : std::nullopt;
  return step && step->slope == 1 && step->intercept > 0 ? step : std::nullopt;
}

/// numerator / sqrt(radicand)
std::optional<WrittenNorm> as_norm(Value* numerator, const Value* radicand) {
  const auto guarded = as_guarded(radicand);
  if (!guarded) return std::nullopt;
  if (const auto centred = as_centred(numerator); centred && as_variance(guarded->x) == centred) {
    return WrittenNorm{centred->x, centred->axes, guarded->intercept, true};
  }
  const auto square = as_mean_square(guarded->x);
  if (!square || square->x != numerator) return std::nullopt;
  return WrittenNorm{numerator, square->axes, guarded->intercept, false};
}

/// Whether `value` broadcasts to `x` with the sizes of its axes from `first` to `end`, and 1 else.
bool spans_axes(const Value* value, const Value* x, int64_t first, int64_t end) {
  if (!value->has_shape() || value->rank() > x->rank()) return false;
  const int64_t missing = x->rank() - value->rank();
  for (int64_t axis = 0; axis < x->rank(); ++axis) {
    const sym::Expr size = axis < missing ? 1 : value->dim(axis - missing);
    if (size != (axis >= first && axis < end ? x->dim(axis) : 1)) return false;
  }
  return true;
}

ir::Shape sizes_of(const Value* x, int64_t first, int64_t end) {
  return {x->shape().begin() + first, x->shape().begin() + end};
}

Value* filled(Builder& b, double value, const Value* x, int64_t first, int64_t end) {
  const Tensor scalar = Tensor::from_doubles(x->dtype(), {}, {&value, 1});
  return b.constant(tensor::expand(scalar, *sym::constants(sizes_of(x, first, end))));
}

/// Over the axes after the channels, both LayerNormalization and InstanceNormalization fit.
bool is_instance_norm(const Builder& b, const Node& root, const WrittenNorm& norm) {
  const Value* x = norm.x;
  if (!norm.centred || norm.axes != emit::axes_from(2, x->rank()) || !x->dim(1).is_constant()) {
    return false;
  }
  if (!sym::constants(sizes_of(x, 2, x->rank()))) return true;
  if (const Node* scale = root.output()->only_reader(); scale != nullptr && scale->is(Op::Mul)) {
    const Value* factor = scale->input(scale->input(0) == root.output() ? 1 : 0);
    if (spans_axes(factor, x, 2, x->rank())) return false;
    if (spans_axes(factor, x, 1, 2)) return true;
  }
  return !b.supports(Op::LayerNormalization, x->dtype());
}

/// Whether `x` has the shape of a convolution's result that it is computed from.
bool follows_convolution(const Value* x) {
  constexpr size_t kMostLooks = 64;
  std::vector<const Value*> sources = {x};
  for (size_t i = 0; i < sources.size() && i < kMostLooks; ++i) {
    const Node* node = sources[i]->producer();
    if (node == nullptr) continue;
    if (node->is(Op::Conv) || node->is(Op::ConvTranspose)) return true;
    for (const Value* input : node->inputs()) {
      if (input != nullptr && input->type.shape == x->type.shape) sources.push_back(input);
    }
  }
  return false;
}

Outcome fuse_instance_norm(Builder& b, Node& node) {
  const auto norm = algebra::as_norm(node);
  if (!norm || !is_instance_norm(b, node, *norm)) return no_match();
  Value* x = norm->x;
  if (!can_fuse(b, Op::InstanceNormalization, x->dtype())) return refuse(kOperatorIsMissing);
  if (!private_size(node, {x})) return refuse(kStepIsShared);
  // ONNX Runtime's kernel crashes on empty channels, which a convolution never gives.
  if (!sym::product(sizes_of(x, 2, x->rank())).presumed_positive() && !follows_convolution(x)) {
    return refuse("the normalized axes may be empty");
  }
  return replace(node,
                 b.op(Op::InstanceNormalization, {x, filled(b, 1, x, 1, 2), filled(b, 0, x, 1, 2)},
                      {{"epsilon", static_cast<float>(norm->epsilon)}}));
}

/// `parameters` are the scale and the bias, if the formula ending in `root` includes them.
Outcome fuse_over_last_axes(Builder& b, const Node& root, const WrittenNorm& norm,
                            const Values& parameters = {}) {
  const Op op = norm.centred ? Op::LayerNormalization : Op::RMSNormalization;
  Value* x = norm.x;
  const int64_t first = norm.axes.front();
  if (!can_fuse(b, op, x->dtype())) return refuse(kOperatorIsMissing);
  if (norm.axes != emit::axes_from(first, x->rank())) return refuse("the axes are not the last");
  const ir::Shape sizes = sizes_of(x, first, x->rank());
  if (!sym::constants(sizes)) return refuse("the normalized sizes are not constant");
  Values inputs = {x};
  inputs.insert(inputs.end(), parameters.begin(), parameters.end());
  if (!private_size(root, inputs)) return refuse(kStepIsShared);

  for (size_t i = 1; i < inputs.size(); ++i) inputs[i] = emit::reshape(b, inputs[i], sizes);
  if (parameters.empty()) inputs.push_back(filled(b, 1, x, first, x->rank()));
  return replace(
      root, b.op(op, inputs,
                 {{"axis", first - x->rank()}, {"epsilon", static_cast<float>(norm.epsilon)}}));
}

Outcome fuse_layer_norm(Builder& b, Node& node) {
  const auto norm = algebra::as_norm(node);
  return norm && norm->centred ? fuse_over_last_axes(b, node, *norm) : no_match();
}

Outcome fuse_rms_norm(Builder& b, Node& node) {
  const auto norm = algebra::as_norm(node);
  return norm && !norm->centred ? fuse_over_last_axes(b, node, *norm) : no_match();
}

/// The other operand of a Mul of which `factor` is one; else null.
Value* cofactor(const Value* product, const Value* factor) {
  const Node* mul = product->producer(Op::Mul);
  if (mul == nullptr) return nullptr;
  if (mul->input(0) == factor) return mul->input(1);
  return mul->input(1) == factor ? mul->input(0) : nullptr;
}

/// The ways to read a value as a / Sqrt(b). `b` is null where that fails.
std::vector<Operands> over_root(const Value& value) {
  if (const Node* quotient = value.producer(Op::Div)) {
    return {{quotient->input(0), base_of(quotient->input(1), 0.5)}};
  }
  std::vector<Operands> readings;
  if (const Node* product = value.producer(Op::Mul)) {
    for (const auto& [factor, inverse] : either_order(*product)) {
      readings.push_back({factor, inverse_root_of(inverse)});
    }
  }
  return readings;
}

/// As TensorFlow writes it.
Outcome fuse_distributed_layer_norm(Builder& b, Node& node) {
  for (const auto& [scaled, offset] : either_order(node)) {
    const Node* sub = offset->producer(Op::Sub);
    const Node* correction = sub != nullptr ? sub->input(1)->producer(Op::Mul) : nullptr;
    if (correction == nullptr) continue;
    for (const auto& [mean_value, gain] : either_order(*correction)) {
      const auto mean = as_mean(mean_value);
      if (!mean || cofactor(scaled, gain) != mean->x) continue;
      for (const auto& [scale, radicand] : over_root(*gain)) {
        const auto guarded = as_guarded(radicand);
        const auto fits = [&](const Value* parameter) {
          return spans_axes(parameter, mean->x, mean->axes.front(), mean->x->rank());
        };
        if (!guarded || as_variance(guarded->x) != mean || !fits(scale) || !fits(sub->input(0))) {
          continue;
        }
        return fuse_over_last_axes(b, node, {mean->x, mean->axes, guarded->intercept, true},
                                   {scale, sub->input(0)});
      }
    }
  }
  return no_match();
}

bool holds_only(const Value* value, double number) {
  return value == nullptr || (value->constant() && value->constant()->uniform_value() == number);
}

Outcome fuse_group_norm(Builder& b, Node& node) {
  const Node* norm = node.input(0)->producer(Op::InstanceNormalization);
  const Node* grouping = norm != nullptr ? norm->input(0)->producer(Op::Reshape) : nullptr;
  if (grouping == nullptr) return no_match();
  Value* x = grouping->input(0);
  const Value* grouped = grouping->output();
  if (!x->has_shape() || x->rank() < 2 || !grouped->has_shape() || grouped->rank() < 3 ||
      node.output()->type.shape != x->type.shape || grouped->dim(0) != x->dim(0)) {
    return no_match();
  }
  const int64_t channels = x->dim(1).constant().value_or(0);
  const int64_t groups = grouped->dim(1).constant().value_or(0);
  if (channels == 0 || groups == 0 || channels % groups != 0) return no_match();
  // Before opset 21, its scale and bias are for each group, not for each channel.
  if (b.opset() < 21 || !can_fuse(b, Op::GroupNormalization, x->dtype())) {
    return refuse(kOperatorIsMissing);
  }
  // ONNX Runtime runs it by its definition, which fails on an empty batch. An input's own batch is
  // taken not to be one, or no model with a dynamic batch could have the operator.
  const sym::Symbol* batch = x->dim(0).as_symbol();
  if (!x->dim(0).presumed_positive() && (batch == nullptr || batch->name.empty())) {
    return refuse("the batch may be empty");
  }
  if (!norm->input(1)->constant() || !norm->input(2)->constant()) {
    return refuse("the scale or the bias is not constant");
  }
  if (grouped->only_reader() == nullptr || norm->output()->only_reader() == nullptr) {
    return refuse(kStepIsShared);
  }
  const auto by_channel = [&](size_t input) {
    const Tensor column = tensor::reshape(*norm->input(input)->constant(), {groups, 1});
    return b.constant(
        tensor::reshape(tensor::expand(column, {groups, channels / groups}), {channels}));
  };
  return replace(node, b.op(Op::GroupNormalization, {x, by_channel(1), by_channel(2)},
                            {{"num_groups", groups},
                             {"epsilon", norm->attributes.real("epsilon", kDefaultEpsilon)}}));
}

Outcome attach_norm_parameter(Builder& b, Node& node) {
  for (const auto& [normalized, parameter] : either_order(node)) {
    const Node* norm = normalized->producer();
    const auto axes = norm != nullptr ? parameter_axes(*norm) : std::nullopt;
    if (!axes || normalized->only_reader() == nullptr) continue;
    Value* x = norm->input(0);
    const size_t slot = node.is(Op::Mul) ? 1 : 2;
    if (!holds_only(norm->input(2), 0) || (slot == 1 && !holds_only(norm->input(1), 1))) continue;
    if (slot == 2 && !takes_bias(*norm)) continue;
    if (norm->is(Op::BatchNormalization) || parameter->dtype() != x->dtype() ||
        !spans_axes(parameter, x, axes->first, axes->second)) {
      continue;
    }
    Values inputs = norm->inputs();
    inputs.resize(std::max(inputs.size(), slot + 1));
    inputs[slot] = emit::reshape(b, parameter, sizes_of(x, axes->first, axes->second));
    return replace(node, b.copy(*norm, inputs));
  }
  return no_match();
}

/// The same numbers in a narrower type, or null.
Value* narrowed(Builder& b, Value* value, DType dtype) {
  if (const Tensor* wide = value->constant()) {
    const Tensor narrow = tensor::cast(*wide, dtype);
    return tensor::cast(narrow, wide->dtype()) == *wide ? b.constant(narrow) : nullptr;
  }
  const Node* cast = value->producer(Op::Cast);
  return cast != nullptr && cast->input(0)->dtype() == dtype ? cast->input(0) : nullptr;
}

Outcome drop_casts_around_norm(Builder& b, Node& node) {
  const Node* norm = node.input(0)->producer();
  if (norm == nullptr || !(norm->is(Op::LayerNormalization) || norm->is(Op::RMSNormalization))) {
    return no_match();
  }
  const DType half = node.output()->dtype();
  const bool inside_is_float = norm->input(0)->dtype() == DType::Float32 &&
                               norm->attributes.integer("stash_type", 1) == code(DType::Float32);
  if (!is_float(half) || bits(half) != 16 || !inside_is_float || !has_one_output(*norm) ||
      norm->input(0)->producer(Op::Cast) == nullptr || node.input(0)->only_reader() == nullptr) {
    return no_match();
  }
  Values inputs = norm->inputs();
  for (Value*& input : inputs) {
    if (input == nullptr) continue;
    input = narrowed(b, input, half);
    if (input == nullptr) return refuse("an input needs the wider type");
  }
  return replace(node, b.copy(*norm, inputs).front());
}

}  // namespace

std::optional<WrittenNorm> as_norm(const Node& node) {
  if (node.is(Op::Div)) return as_norm(node.input(0), base_of(node.input(1), 0.5));
  if (!node.is(Op::Mul)) return std::nullopt;
  for (const auto& [numerator, inverse] : either_order(node)) {
    if (auto norm = as_norm(numerator, inverse_root_of(inverse))) return norm;
  }
  return std::nullopt;
}

void add_norm_rules(Rules& rules) {
  constexpr Exactness kRounding = Exactness::Rounding;
  rules.insert(
      rules.end(),
      {{"fuse_instance_norm",
        "(x - mean) / Sqrt(variance + e) per channel -> InstanceNormalization(x)",
        kRounding,
        {Op::Div, Op::Mul},
        fuse_instance_norm},
       {"fuse_layer_norm",
        "(x - mean) / Sqrt(variance + e) -> LayerNormalization(x)",
        kRounding,
        {Op::Div, Op::Mul},
        fuse_layer_norm},
       {"fuse_distributed_layer_norm",
        "x * g + (b - mean * g), with g = s / Sqrt(variance + e) -> LayerNormalization(x, s, b)",
        kRounding,
        {Op::Add},
        fuse_distributed_layer_norm},
       {"fuse_rms_norm",
        "x / Sqrt(mean(x * x) + e) -> RMSNormalization(x)",
        kRounding,
        {Op::Div, Op::Mul},
        fuse_rms_norm},
       {"fuse_group_norm",
        "Reshape(InstanceNormalization(Reshape(x))) -> GroupNormalization(x)",
        kRounding,
        {Op::Reshape},
        fuse_group_norm},
       {"attach_norm_parameter",
        "Norm(x) * s + b -> Norm(x, s, b)",
        kRounding,
        {Op::Mul, Op::Add},
        attach_norm_parameter},
       {"drop_casts_around_norm",
        "Cast(Norm(Cast(x))) -> Norm(x), which sums in float32 anyway",
        kRounding,
        {Op::Cast},
        drop_casts_around_norm}});
}

}  // namespace onnxsmith::opt::algebra
