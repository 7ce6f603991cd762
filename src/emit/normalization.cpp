#include "emit/normalization.h"

#include <algorithm>
#include <numeric>

#include "emit/floats.h"
#include "emit/layout.h"

namespace onnxsmith::emit {
namespace {

constexpr float kDefaultEpsilon = 1e-5F;

// Counted from the end, as ONNX Runtime's fusions expect.
Ints normalized_axes(const ir::Node& node) {
  const int64_t axis = node.attributes.integer("axis", -1);
  return axes_from(axis < 0 ? axis : axis - node.input(0)->rank(), 0);
}

// The native operators cannot do without a scale.
Value* scale_or_ones(Builder& b, const ir::Node& node) {
  if (Value* scale = node.input(1)) return scale;
  const Value* x = node.input(0);
  const Shape& shape = x->shape();
  const Shape normalized(shape.end() - std::ssize(normalized_axes(node)), shape.end());
  return or_filled(b, nullptr, 1, x->dtype(), normalized);
}

Value* mean_square(Builder& b, Value* x, const Ints& axes) {
  return reduce(b, Op::ReduceMean, b.op(Op::Pow, {x, b.scalar_like(x, 2)}), axes, true);
}

Value* instance_norm(Builder& b, Value* x, Value* scale, Value* bias, float epsilon) {
  const Shape channels = {x->dim(1)};
  return b.op(Op::InstanceNormalization,
              {x, or_filled(b, scale, 1, x->dtype(), channels),
               or_filled(b, bias, 0, x->dtype(), channels)},
              {{"epsilon", epsilon}});
}

}  // namespace

Value* layer_norm(Builder& b, Value* x, int64_t axis, Value* scale, Value* bias, double epsilon) {
  return b.op(Op::CompositeLayerNorm, {x, scale, bias},
              {{"axis", axis}, {"epsilon", static_cast<float>(epsilon)}});
}

Value* rms_norm(Builder& b, Value* x, int64_t axis, Value* scale, double epsilon) {
  return b.op(Op::CompositeRmsNorm, {x, scale},
              {{"axis", axis}, {"epsilon", static_cast<float>(epsilon)}});
}

Value* group_norm(Builder& b, Value* x, int64_t groups, Value* scale, Value* bias, double epsilon) {
  return b.op(Op::CompositeGroupNorm, {x, scale, bias},
              {{"groups", groups}, {"epsilon", static_cast<float>(epsilon)}});
}

Value* expand_layer_norm(Builder& b, const ir::Node& node) {
  Value* x = node.input(0);
  const float epsilon = node.attributes.real("epsilon", kDefaultEpsilon);
  if (b.supports(Op::LayerNormalization, x->dtype())) {
    return b.op(Op::LayerNormalization, {x, scale_or_ones(b, node), node.input(2)},
                {{"axis", node.attributes.integer("axis", -1)}, {"epsilon", epsilon}});
  }
  Value* standard = standardize(b, x, normalized_axes(node), epsilon).values;
  return scale_and_shift(b, cast(b, standard, x->dtype()), node.input(1), node.input(2));
}

Value* expand_rms_norm(Builder& b, const ir::Node& node) {
  Value* x = node.input(0);
  const float epsilon = node.attributes.real("epsilon", kDefaultEpsilon);
  if (b.supports(Op::RMSNormalization, x->dtype())) {
    return b.op(Op::RMSNormalization, {x, scale_or_ones(b, node)},
                {{"axis", node.attributes.integer("axis", -1)}, {"epsilon", epsilon}});
  }
  Value* wide = to_working_type(b, x);
  Value* root = b.op(Op::Sqrt, {shifted(b, mean_square(b, wide, normalized_axes(node)), epsilon)});
  return scale_and_shift(b, cast(b, div(b, wide, root), x->dtype()), node.input(1), nullptr);
}

Value* expand_group_norm(Builder& b, const ir::Node& node) {
  Value* x = node.input(0);
  Value* scale = node.input(1);
  Value* bias = node.input(2);
  const DType dtype = x->dtype();
  const int64_t groups = node.attributes.integer("groups", 1);
  const float epsilon = node.attributes.real("epsilon", kDefaultEpsilon);
  const bool by_instances = dtype != DType::Float64;
  if (by_instances && x->rank() > 2 && x->dim(1) == groups) {
    return instance_norm(b, x, scale, bias, epsilon);
  }
  // Before opset 21, its scale and bias are for each group, not for each channel.
  if (by_instances && b.opset() >= 21 && b.supports(Op::GroupNormalization, dtype)) {
    const Shape channels = {x->dim(1)};
    return b.op(
        Op::GroupNormalization,
        {x, or_filled(b, scale, 1, dtype, channels), or_filled(b, bias, 0, dtype, channels)},
        {{"num_groups", groups}, {"epsilon", epsilon}});
  }
  return group_norm_by_reshaping(b, x, groups, scale, bias, epsilon);
}

Value* group_norm_by_reshaping(Builder& b, Value* x, int64_t groups, Value* scale, Value* bias,
                               float epsilon) {
  const bool by_instances = x->dtype() != DType::Float64;
  const Shape& shape = x->shape();
  const Expr each = floor_div(x->dim(1), groups) * sym::product(std::span(shape).subspan(2));
  Value* grouped = reshape(b, x, {shape[0], groups, each});
  Value* standard = by_instances ? instance_norm(b, grouped, nullptr, nullptr, epsilon)
                                 : standardize(b, grouped, {-1}, epsilon).values;
  return scale_and_shift(b, reshape(b, standard, shape), along_channels(b, scale, x->rank()),
                         along_channels(b, bias, x->rank()));
}

Standardized standardize(Builder& b, Value* x, const Ints& axes, double epsilon) {
  x = to_working_type(b, x);
  Value* mean = reduce(b, Op::ReduceMean, x, axes, true);
  Value* centred = sub(b, x, mean);
  Value* variance = mean_square(b, centred, axes);
  Value* deviation = b.op(Op::Sqrt, {shifted(b, variance, epsilon)});
  return {div(b, centred, deviation), mean, variance, deviation};
}

Value* scale_and_shift(Builder& b, Value* x, Value* scale, Value* bias) {
  if (scale != nullptr) x = mul(b, x, cast(b, scale, x->dtype()));
  return bias != nullptr ? add(b, x, cast(b, bias, x->dtype())) : x;
}

Value* along_channels(Builder& b, Value* vector, int64_t rank) {
  if (vector == nullptr || rank <= 2) return vector;
  return unsqueeze(b, vector, axes_from(1, rank - 1));
}

Value* or_filled(Builder& b, Value* given, double value, DType dtype, const Shape& shape) {
  if (given != nullptr) return given;
  const auto dims = sym::constants(shape);
  if (!dims) return fill(b, b.scalar(value, dtype), shape);
  return b.constant(Tensor::from_doubles(dtype, *dims, std::vector(element_count(*dims), value)));
}

Ints axes_from(int64_t first, int64_t rank) {
  Ints axes(std::max<int64_t>(rank - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

}  // namespace onnxsmith::emit
