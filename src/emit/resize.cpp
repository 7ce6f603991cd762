#include "emit/resize.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "emit/activation.h"
#include "emit/floats.h"
#include "emit/layout.h"
#include "emit/normalization.h"

namespace onnxsmith::emit {
namespace {

struct Axis {
  int64_t index = 0;
  Expr in, out;
  /// Absent where coordinates follow the ratio of the sizes.
  std::optional<double> scale;
};

bool is_nearest(const Resampling& how) { return how.mode.starts_with("nearest"); }

// PyTorch copies an axis that keeps its size, whatever its scale, in these modes only.
bool copies_equal_sizes(const Resampling& how) { return how.mode == "linear" || how.antialias; }

std::vector<Axis> changed_axes(const ir::Node& node, const Resampling& how) {
  std::vector<Axis> axes;
  for (int64_t index = 2; index < node.input(0)->rank(); ++index) {
    Axis axis = {index, node.input(0)->dim(index), node.output()->dim(index), std::nullopt};
    const double scale = how.scales.empty() || how.align_corners ? 0 : how.scales.at(index - 2);
    if (scale > 0) axis.scale = scale;
    if (axis.in == axis.out && (axis.scale.value_or(1) == 1 || copies_equal_sizes(how))) continue;
    axes.push_back(axis);
  }
  return axes;
}

// A constant that, as one of Resize's scales, gives the right size and the right coordinates.
std::optional<float> native_scale(const Axis& axis, const Resampling& how) {
  const auto in = axis.in.constant();
  const auto out = axis.out.constant();
  if (in && out) {
    if (*in == 0 || *in == *out) return std::nullopt;
    const auto scale = static_cast<float>(axis.scale.value_or(static_cast<double>(*out) / *in));
    // Runtimes multiply in either precision.
    const bool fits = static_cast<int64_t>(scale * static_cast<float>(*in)) == *out &&
                      static_cast<int64_t>(static_cast<double>(scale) * *in) == *out;
    return fits ? std::optional(scale) : std::nullopt;
  }
  if (!axis.scale) {
    const auto ratio = sym::exact_div(axis.out, axis.in);
    return ratio && ratio->is_constant() ? std::optional<float>(*ratio->constant()) : std::nullopt;
  }
  // A short axis may keep its size under such a scale, and then each side has its own shortcuts.
  if (*axis.scale > 1 && *axis.scale < 1.5) return std::nullopt;
  if (how.align_corners || scaled_size(axis.in, *axis.scale) != axis.out) return std::nullopt;
  return static_cast<float>(*axis.scale);
}

// PyTorch multiplies by a float32 step where ONNX Runtime divides by a float32 scale, so a
// coordinate that is a whole number may fall on either side of it.
bool picks_same_neighbours(const Axis& axis, float scale, const Resampling& how) {
  constexpr int64_t kPeriodsToTry = 4096;
  const auto in = axis.in.constant();
  const auto out = axis.out.constant();
  const bool known = in && out;
  if (!known && scale > 64) return false;
  float step = static_cast<float>(1.0 / axis.scale.value_or(scale));
  if (known && !axis.scale) step = static_cast<float>(*in) / static_cast<float>(*out);
  const float centre = how.mode == "nearest" ? 0 : 0.5F;
  const auto last = static_cast<float>(known ? *in - 1 : kPeriodsToTry);
  const int64_t count = known ? *out : static_cast<int64_t>(kPeriodsToTry * scale);
  for (int64_t index = 0; index < count; ++index) {
    const auto position = static_cast<float>(index);
    const float theirs = std::min(std::floor(position / scale), last);
    if (theirs != std::min(std::floor((position + centre) * step), last)) return false;
  }
  return true;
}

bool has_native_mode(const Builder& b, const Value* x, const Resampling& how) {
  if (!b.supports(Op::Resize, x->dtype())) return false;
  if (is_nearest(how)) return true;
  if (b.opset() < 11 || how.mode == "lanczos") return false;
  // With both, ONNX Runtime places the windows elsewhere.
  if (how.antialias) return b.opset() >= 18 && !how.align_corners && x->rank() == 4;
  return x->rank() == 4 || (how.mode == "linear" && x->rank() <= 5);
}

Attributes native_attributes(const Builder& b, const Resampling& how) {
  Attributes attributes = {{"mode", is_nearest(how) ? std::string("nearest") : how.mode}};
  if (b.opset() < 11) return attributes;
  const char* mapping = how.align_corners ? "align_corners" : "half_pixel";
  attributes.set("coordinate_transformation_mode", is_nearest(how) ? "asymmetric" : mapping);
  if (is_nearest(how)) attributes.set("nearest_mode", "floor");
  if (how.antialias) {
    attributes.set("antialias", 1);
    attributes.set("exclude_outside", 1);
    if (how.mode == "cubic") attributes.set("cubic_coeff_a", -0.5F);
  }
  return attributes;
}

// An input that is optional only from opset 13 on.
Value* left_out(Builder& b) { return b.opset() < 13 ? b.constant(Tensor()) : nullptr; }

Value* resize_by_scales(Builder& b, Value* x, const std::vector<Axis>& axes,
                        const Resampling& how) {
  std::vector<double> scales(x->rank(), 1);
  for (const Axis& axis : axes) {
    const auto scale = native_scale(axis, how);
    if (!scale || (is_nearest(how) && !picks_same_neighbours(axis, *scale, how))) return nullptr;
    // Opset 10 does not say how to round when shrinking.
    if (b.opset() < 11 && *scale < 1) return nullptr;
    scales[axis.index] = *scale;
  }
  Value* factors = b.constant(Tensor::from_doubles(DType::Float32, {x->rank()}, scales));
  const Values inputs = b.opset() < 11 ? Values{x, factors} : Values{x, left_out(b), factors};
  return b.op(Op::Resize, inputs, native_attributes(b, how));
}

Value* resize_by_sizes(Builder& b, const ir::Node& node, const std::vector<Axis>& axes,
                       const Resampling& how) {
  if (b.opset() < 11) return nullptr;
  for (const Axis& axis : axes) {
    const auto in = axis.in.constant();
    const auto out = axis.out.constant();
    if (!in || !out) {
      if (axis.scale || is_nearest(how)) return nullptr;
      continue;
    }
    const float ratio = static_cast<float>(*out) / static_cast<float>(*in);
    if (axis.scale && static_cast<float>(*axis.scale) != ratio) return nullptr;
    if (is_nearest(how) && !picks_same_neighbours(axis, ratio, how)) return nullptr;
  }
  Value* x = node.input(0);
  Attributes attributes = native_attributes(b, how);
  Value* sizes = node.input(1);
  if (b.opset() >= 18 && !(x->dim(0).is_constant() && x->dim(1).is_constant())) {
    attributes.set("axes", axes_from(2, x->rank()));
  } else {
    sizes = concat(b, {b.vector(std::span(x->shape()).first(2)), sizes}, 0);
  }
  return b.op(Op::Resize, {x, left_out(b), left_out(b), sizes}, std::move(attributes));
}

// The distance in the input between neighbours in the output.
Value* step_of(Builder& b, const Axis& axis, const Resampling& how, DType real) {
  if (!axis.scale) {
    const Expr in = how.align_corners ? axis.in - 1 : axis.in;
    const Expr out = how.align_corners ? max(axis.out - 1, 1) : axis.out;
    Value* numerator = b.integer(how.align_corners ? in * min(axis.out - 1, 1) : in, real);
    return div(b, numerator, b.integer(out, real));
  }
  Value* step = b.scalar(1 / *axis.scale, real);
  if (!copies_equal_sizes(how) || sym::known_unequal(axis.in, axis.out)) return step;
  Value* same = equal(b, b.integer(axis.in - axis.out), b.integer(0));
  return where(b, same, b.scalar(1, real), step);
}

Value* gather_nearest(Builder& b, Value* x, const Axis& axis, const Resampling& how,
                      std::span<const Expr> result) {
  // PyTorch has the step in float64 only for such an input, and not in its kernel for small images.
  const bool wide = x->dtype() == DType::Float64 && !has_small_image_kernel(result);
  const DType real = wide ? DType::Float64 : DType::Float32;
  Value* centres = shifted(b, cast(b, iota(b, axis.out), real), how.mode == "nearest" ? 0 : 0.5);
  Value* positions = cast(b, mul(b, centres, step_of(b, axis, how, real)), DType::Float32);
  positions = minimum(b, positions, b.integer(axis.in - 1, DType::Float32));
  return gather(b, x, axis.index, cast(b, positions, DType::Int64));
}

int64_t filter_radius(const Resampling& how) {
  if (how.mode == "linear") return 1;
  return how.mode == "cubic" ? 2 : 3;
}

Value* filter_weight(Builder& b, Value* distance, const Resampling& how) {
  if (how.mode == "linear") return relu(b, one_minus(b, distance));
  if (how.mode == "cubic") return cubic_weight(b, distance, how.antialias ? -0.5 : -0.75);
  // sinc(d) * sinc(d / 3), up to a factor that normalizing removes. The limit at 0 is as near.
  distance = clip(b, distance, b.scalar_like(distance, 1e-9), b.scalar_like(distance, 3));
  Value* angle = scaled(b, distance, std::numbers::pi);
  Value* lobe = div(b, b.op(Op::Sin, {angle}), angle);
  return mul(b, lobe, div(b, b.op(Op::Sin, {divided(b, angle, 3)}), angle));
}

// How many inputs the filter can reach. Antialiasing stretches it by the step.
Expr tap_count(const Axis& axis, const Resampling& how) {
  const int64_t width = 2 * filter_radius(how);
  if (!how.antialias) return width;
  if (axis.scale) return static_cast<int64_t>(std::ceil(width / std::min(*axis.scale, 1.0)));
  const Expr steps = how.align_corners ? max(axis.out - 1, 1) : axis.out;
  return max(ceil_div(width * axis.in, steps), width);
}

// Gathers the taps of each output along a new axis, and sums them by their weights.
Value* gather_and_blend(Builder& b, Value* x, const Axis& axis, const Resampling& how) {
  const DType real = x->dtype();
  Value* step = step_of(b, axis, how, real);
  Value* outputs = unsqueeze(b, cast(b, iota(b, axis.out), real), {1});
  Value* positions = how.align_corners && !how.antialias
                         ? mul(b, outputs, step)
                         : shifted(b, mul(b, shifted(b, outputs, 0.5), step), -0.5);
  Value* stretch = how.antialias ? maximum(b, step, b.scalar(1, real)) : b.scalar(1, real);
  Value* reach = scaled(b, stretch, filter_radius(how));
  Value* first = shifted(b, b.op(Op::Floor, {sub(b, positions, reach)}), 1);
  Value* taps = add(b, first, cast(b, iota(b, tap_count(axis, how)), real));
  Value* inside = minimum(b, relu(b, taps), b.integer(axis.in - 1, real));

  Value* distance = b.op(Op::Abs, {sub(b, taps, positions)});
  Value* weights = filter_weight(b, how.antialias ? div(b, distance, stretch) : distance, how);
  if (how.antialias) {
    weights = where(b, equal(b, taps, inside), weights, b.scalar(0, real));
    Value* total = reduce(b, Op::ReduceSum, weights, {1}, true);
    // With aligned corners, a window may lie wholly outside. PyTorch gives 0 there.
    weights = div(b, weights, maximum(b, total, b.scalar(1e-30, real)));
  }
  weights = unsqueeze(b, weights, axes_from(2, x->rank() + 1 - axis.index));
  Value* gathered = gather(b, x, axis.index, cast(b, inside, DType::Int64));
  return reduce(b, Op::ReduceSum, mul(b, gathered, weights), {axis.index + 1}, false);
}

}  // namespace

Value* resize(Builder& b, Value* x, const Shape& sizes, const Resampling& how) {
  Attributes attributes = {{"mode", how.mode},
                           {"align_corners", how.align_corners ? 1 : 0},
                           {"antialias", how.antialias ? 1 : 0}};
  if (!how.scales.empty()) {
    attributes.set("scales",
                   Tensor::from_doubles(DType::Float64, {std::ssize(how.scales)}, how.scales));
  }
  return b.op(Op::CompositeResize, {x, b.vector(sizes)}, std::move(attributes));
}

Value* expand_resize(Builder& b, const ir::Node& node) {
  Resampling how = {.mode = node.attributes.text("mode", "nearest"),
                    .align_corners = node.attributes.integer("align_corners", 0) != 0,
                    .antialias = node.attributes.integer("antialias", 0) != 0,
                    .scales = {}};
  if (const auto* scales = node.attributes.get<Tensor>("scales")) how.scales = scales->to_doubles();
  Value* x = node.input(0);
  const std::vector<Axis> axes = changed_axes(node, how);
  if (axes.empty()) return x;

  if (has_native_mode(b, x, how)) {
    if (Value* resized = resize_by_scales(b, x, axes, how)) return resized;
    if (Value* resized = resize_by_sizes(b, node, axes, how)) return resized;
  }
  // The last axis is the slowest to gather from, so it goes first, while an enlarged image is
  // small.
  if (!is_nearest(how)) x = to_working_type(b, x);
  const auto result = std::span(node.output()->shape()).subspan(2);
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    x = is_nearest(how) ? gather_nearest(b, x, *axis, how, result)
                        : gather_and_blend(b, x, *axis, how);
  }
  return cast(b, x, node.input(0)->dtype());
}

bool has_small_image_kernel(std::span<const Expr> sizes) {
  constexpr int64_t kLargestSum = 128;
  return sizes.size() == 2 && sym::known_at_most(sizes[0] + sizes[1], kLargestSum);
}

std::optional<Expr> scaled_size(const Expr& size, double scale) {
  constexpr int64_t kFinestFraction = 256;
  if (!(scale > 0 && scale < 1e6)) fail("the scale factor {} is out of range", scale);
  if (const auto known = size.constant()) return static_cast<int64_t>(*known * scale);
  for (int64_t denominator = 1; denominator <= kFinestFraction; denominator *= 2) {
    const double numerator = scale * denominator;
    if (numerator != std::floor(numerator)) continue;
    return floor_div(size * static_cast<int64_t>(numerator), denominator);
  }
  return std::nullopt;
}

Value* cubic_weight(Builder& b, Value* distance, double a) {
  Value* d = minimum(b, distance, b.scalar_like(distance, 2));
  Value* near = shifted(b, mul(b, mul(b, shifted(b, scaled(b, d, a + 2), -(a + 3)), d), d), 1);
  Value* far = scaled(b, shifted(b, mul(b, shifted(b, mul(b, shifted(b, d, -5), d), 8), d), -4), a);
  return where(b, less(b, d, b.scalar_like(d, 1)), near, far);
}

}  // namespace onnxsmith::emit
