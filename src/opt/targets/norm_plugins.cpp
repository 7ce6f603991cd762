// A norm, as an operator or written out, goes into a plugin together with the steps that follow it.
#include <algorithm>

#include "emit/array.h"
#include "emit/normalization.h"
#include "emit/plugins.h"
#include "ops/arguments.h"
#include "opt/algebra/norms.h"
#include "opt/targets/plugins.h"

namespace onnxsmith::opt::targets {
namespace {

using emit::Array;
using Numbers = std::vector<double>;

constexpr float kDefaultEpsilon = 1e-5F;
/// The GroupNorm plugin adds none, which float16 would show beyond this.
constexpr double kLargestIgnoredEpsilon = 1e-3;

bool only_reshapes(const Node& node) {
  return node.is(Op::Reshape) || node.is(Op::Unsqueeze) || node.is(Op::Squeeze) ||
         node.is(Op::Flatten) || node.is(Op::Identity);
}

/// The elements of a constant, which may have been reshaped.
std::optional<Numbers> numbers_of(const Value* value) {
  while (value->producer() != nullptr && only_reshapes(*value->producer()))
    value = value->producer()->input(0);
  const auto tensor = ops::constant_tensor(value);
  return tensor && is_arithmetic(tensor->dtype()) ? std::optional(tensor->to_doubles())
                                                  : std::nullopt;
}

/// A standardized tensor, times `scale` plus `bias`, which run along the features.
struct Affine {
  Numbers scale, bias;

  explicit Affine(int64_t features) : scale(features, 1), bias(features, 0) {}

  /// Each element of the constant serves equally many neighbouring features. Null changes nothing.
  bool absorb(Op op, const Value* constant) {
    if (constant == nullptr) return true;
    const auto numbers = numbers_of(constant);
    if (!numbers || numbers->empty() || scale.size() % numbers->size() != 0) return false;
    const size_t run = scale.size() / numbers->size();
    for (size_t i = 0; i < scale.size(); ++i) {
      const double number = (*numbers)[i / run];
      if (op == Op::Mul) scale[i] *= number;
      bias[i] = op == Op::Mul ? bias[i] * number : bias[i] + number;
    }
    return true;
  }
  bool absorb_parameters(const Node& norm) {
    return absorb(Op::Mul, norm.input(1)) && absorb(Op::Add, norm.input(2));
  }
};

Value* store(Builder& b, const Numbers& numbers, DType dtype) {
  return b.constant(Tensor::from_doubles(dtype, {std::ssize(numbers)}, numbers));
}

/// The other operand of the one Mul or Add that reads `value`, if that keeps its shape.
const Value* next_operand(const Value* value) {
  const Node* step = value->only_reader();
  if (step == nullptr || !(step->is(Op::Mul) || step->is(Op::Add))) return nullptr;
  const Value* other = step->input(step->input(0) == value ? 1 : 0);
  const bool fits = other->has_shape() && step->output()->type.shape == value->type.shape;
  return fits ? other : nullptr;
}

/// The result of value * Sigmoid(value), if nothing else reads the steps.
Value* swish_of(const Value* value) {
  if (const Node* swish = value->only_reader(); swish != nullptr && swish->is(Op::Swish))
    return swish->attributes.real("alpha", 1) == 1 ? swish->output() : nullptr;
  if (value->uses().size() != 2) return nullptr;
  for (size_t i = 0; i < 2; ++i) {
    const Node* gate = value->uses()[i].node;
    const Node* product = value->uses()[1 - i].node;
    if (gate->is(Op::Sigmoid) && product->is(Op::Mul) && gate->output()->only_reader() == product)
      return product->output();
  }
  return nullptr;
}

/// The result of the Cast to float16 that alone reads `value`; else `value`.
Value* after_narrowing(Value* value) {
  const Node* cast = value->only_reader();
  const bool narrows =
      cast != nullptr && cast->is(Op::Cast) && cast->output()->dtype() == DType::Float16;
  return narrows ? cast->output() : value;
}

Value* before_widening(Value* value) {
  const Node* cast = value->producer(Op::Cast);
  return cast != nullptr && cast->input(0)->dtype() == DType::Float16 ? cast->input(0) : value;
}

/// (x - mean) / deviation, over the axes from `first_axis` on.
struct Norm {
  Value* x = nullptr;
  int64_t first_axis = 0;
  double epsilon = 0;
  bool is_written_out = false;
};

std::optional<Norm> as_norm(const Node& node) {
  if (node.is(Op::Div) || node.is(Op::Mul)) {
    const auto norm = algebra::as_norm(node);
    if (!norm || !norm->centred || norm->axes.empty() ||
        norm->axes != emit::axes_from(norm->axes.front(), norm->x->rank())) {
      return std::nullopt;
    }
    return Norm{norm->x, norm->axes.front(), norm->epsilon, true};
  }
  Value* x = node.input(0);
  if (!x->has_shape() || x->rank() == 0) return std::nullopt;
  const int64_t axis = node.is(Op::InstanceNormalization) ? 2 : node.attributes.integer("axis", -1);
  return Norm{x, axis < 0 ? axis + x->rank() : axis,
              node.attributes.real("epsilon", kDefaultEpsilon)};
}

struct GroupNorm {
  /// [N, C, ...]
  Value* x = nullptr;
  int64_t groups = 0;
  double epsilon = 0;
  Affine affine;
};

std::optional<GroupNorm> as_group_norm(const Node& node) {
  const auto norm = as_norm(node);
  if (!norm) return std::nullopt;
  Value* x = norm->x;
  int64_t groups = node.attributes.integer("groups", node.attributes.integer("num_groups", 0));
  if (!node.is(Op::CompositeGroupNorm) && !node.is(Op::GroupNormalization)) {
    const Node* grouping = x->producer(Op::Reshape);
    if (grouping == nullptr || norm->first_axis != 2 || x->rank() < 3) return std::nullopt;
    groups = x->dim(1).constant().value_or(0);
    x = grouping->input(0);
  }
  if (!x->has_shape() || x->rank() < 2 || x->dim(0) != norm->x->dim(0)) return std::nullopt;
  const int64_t channels = x->dim(1).constant().value_or(0);
  if (groups < 1 || channels < 1 || channels % groups != 0) return std::nullopt;

  GroupNorm found = {x, groups, norm->epsilon, Affine(channels)};
  if (norm->is_written_out) return found;
  if (!node.is(Op::LayerNormalization))
    return found.affine.absorb_parameters(node) ? std::optional(found) : std::nullopt;
  const auto holds_only = [](const Value* value, double number) {
    return value == nullptr || (value->constant() && value->constant()->uniform_value() == number);
  };
  const bool is_bare = holds_only(node.input(1), 1) && holds_only(node.input(2), 0);
  return is_bare ? std::optional(found) : std::nullopt;
}

/// Whether `operand` has sizes of `value` from axis 1 on, and then only ones. In a reshaped image,
/// its elements then follow the channels.
bool follows_channels(const Value* operand, const Value* value) {
  const int64_t missing = value->rank() - operand->rank();
  bool ended = false;
  for (int64_t axis = 0; axis < value->rank(); ++axis) {
    const Expr size = axis < missing ? 1 : operand->dim(axis - missing);
    if (size != 1 && (ended || axis == 0)) return false;
    ended |= axis > 0 && size != value->dim(axis);
  }
  return true;
}

/// Absorbs the steps after `value` that work on whole channels, and gives the last one's result.
Value* absorb_channel_steps(Value* value, GroupNorm& norm) {
  while (const Node* step = value->only_reader()) {
    if (step->is(Op::Reshape) && step->input(0) == value) {
      const Value* result = step->output();
      if (!result->has_shape() || result->rank() == 0 || result->dim(0) != norm.x->dim(0)) break;
    } else {
      const Value* operand = next_operand(value);
      if (operand == nullptr || !follows_channels(operand, value) ||
          !norm.affine.absorb(step->op(), operand)) {
        break;
      }
    }
    value = step->output();
  }
  return value;
}

bool is_plugin_type(DType dtype) { return dtype == DType::Float32 || dtype == DType::Float16; }

}  // namespace

Outcome insert_group_norm_plugin(Builder& b, Node& node, const PluginOptions& options) {
  auto norm = as_group_norm(node);
  if (!norm) return no_match();
  Array x(b, norm->x);
  if (norm->groups != ops::kPluginGroups) return refuse("the plugin has 32 groups");
  if (!is_plugin_type(x.dtype())) return refuse("only float32 and float16 are computed in float16");
  const PluginSizes sizes = {.batch = x.dim(0), .channels = x.dim(1)};
  if (const auto limit = broken_limit(ops::Plugin::GroupNorm, sizes, options.sm); !limit.empty())
    return refuse(limit);
  if (static_cast<float>(norm->epsilon) > static_cast<float>(kLargestIgnoredEpsilon))
    return refuse("the plugin would ignore a large epsilon");

  Value* last = absorb_channel_steps(node.output(), *norm);
  Value* swish = swish_of(last);
  last = after_narrowing(swish != nullptr ? swish : last);
  if (options.casts) x = x.with(before_widening(x.value())).to(DType::Float16);
  if (x.rank() != 4)
    x = x.reshape({x.dim(0), x.dim(1), sym::product(std::span(x.shape()).subspan(2)), 1});
  Value* scale = store(b, norm->affine.scale, DType::Float32);
  Value* bias = store(b, norm->affine.bias, DType::Float32);
  const Array y =
      x.with(emit::group_norm_plugin(b, x.value(), scale, bias, norm->epsilon, swish != nullptr));
  return {.patch = {{last, y.to(last->dtype()).reshape(last->shape()).value()}}};
}

Outcome insert_layer_norm_plugin(Builder& b, Node& node) {
  const auto norm = as_norm(node);
  if (!norm || norm->first_axis != norm->x->rank() - 1) return no_match();
  const auto width = norm->x->dim(-1).constant();
  if (!width || *width == 0) return refuse("the normalized size is not constant");
  if (!is_plugin_type(norm->x->dtype())) return refuse("the plugin takes float32 and float16");
  const auto is_read = [](const Value* output) { return output != nullptr && !output->unused(); };
  if (std::ranges::count_if(node.outputs(), is_read) > 1 || !is_read(node.output()))
    return refuse("the plugin gives no mean or deviation");

  const auto follows_last_axis = [](const Value* operand) {
    return operand == nullptr ||
           (operand->has_shape() &&
            (operand->rank() == 0 || sym::product(operand->shape()) == operand->dim(-1)));
  };
  Affine affine(*width);
  if (!norm->is_written_out &&
      !(follows_last_axis(node.input(1)) && follows_last_axis(node.input(2)) &&
        affine.absorb_parameters(node)))
    return refuse("the scale or the bias is no constant vector");
  Value* last = node.output();
  while (const Value* operand = next_operand(last)) {
    if (!follows_last_axis(operand) || !affine.absorb(last->only_reader()->op(), operand)) break;
    last = last->only_reader()->output();
  }
  // Without a scale of its own, it is a step of a group norm.
  if (last == node.output() && as_group_norm(node)) return no_match();

  // The kernel sums in float32, so Casts on both sides of it are idle.
  Array x(b, norm->x);
  if (before_widening(x.value()) != x.value() && after_narrowing(last) != last) {
    x = x.with(before_widening(x.value()));
    last = after_narrowing(last);
  }
  // It normalizes all that follows the first two axes.
  const std::span<const Expr> shape = x.shape();
  if (x.rank() != 3) {
    const auto rows = shape.first(shape.size() - 1);
    x = x.reshape(rows.empty() ? Shape{1, 1, *width}
                               : Shape{rows[0], sym::product(rows.subspan(1)), *width});
  }
  Value* scale = store(b, affine.scale, x.dtype());
  Value* bias = store(b, affine.bias, x.dtype());
  const Array y = x.with(emit::layer_norm_plugin(b, x.value(), scale, bias, norm->epsilon));
  return {.patch = {{last, y.reshape(last->shape()).value()}}};
}

}  // namespace onnxsmith::opt::targets
