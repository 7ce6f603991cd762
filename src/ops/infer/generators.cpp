// Operators that make a tensor from a few numbers, and those of signal processing.
#include <cmath>
#include <tuple>

#include "ops/infer/inference.h"

namespace onnxsmith::ops {
namespace {

void infer_constant(Inference& in) {
  const auto tensor = constant_value(in.node);
  if (!tensor) return infer_from_schema(in);
  in.set(0, tensor->dtype(), ir::to_shape(tensor->dims()));
  if (tensor->size() > ir::kMaxContents) return;
  if (is_arithmetic(tensor->dtype()) && !is_float(tensor->dtype())) {
    in.outputs[0].contents = ir::to_shape(tensor->to_ints());
  }
}

void infer_constant_of_shape(Inference& in) {
  const auto* value = in.attributes.get<Tensor>("value");
  const DType otherwise = in.attributes.has("value") ? DType::Unknown : DType::Float32;
  const DType dtype = value != nullptr ? value->dtype() : otherwise;
  in.set(0, dtype, in.list(0));
  if (value == nullptr || is_float(dtype) || !is_arithmetic(dtype) || value->size() != 1) return;
  const int64_t element = value->to_ints()[0];
  in.fill([&](const Ints&) { return Expr(element); });
}

Expr float_range_length(const Inference& in) {
  std::vector<Ratio> bounds;
  for (size_t i = 0; i < 3; ++i) {
    const auto exact = exact_floats(in.input(i));
    if (exact && exact->size() == 1) bounds.push_back(exact->front());
  }
  if (bounds.size() == 3) {
    const auto& [start, limit, delta] = std::tie(bounds[0], bounds[1], bounds[2]);
    const Expr span = limit.numerator * start.denominator - start.numerator * limit.denominator;
    const Expr stride = delta.numerator * start.denominator * limit.denominator;
    if (!fits(span, in.dtype())) return Expr::unknown();
    return sym::max(sym::ceil_div(span * delta.denominator, stride), 0);
  }
  const auto start = constant_scalar(&in.input(0));
  const auto limit = constant_scalar(&in.input(1));
  const auto delta = constant_scalar(&in.input(2));
  if (!start || !limit || !delta || bits(in.dtype()) < 32) return Expr::unknown();
  // Near a whole number of steps, the length depends on how a runtime rounds.
  const double steps = (*limit - *start) / *delta;
  const double slack = 4 * epsilon(in.dtype()) * std::abs(steps);
  if (!(slack < 0.5) || std::abs(steps) > 1e15 ||
      std::ceil(steps - slack) != std::ceil(steps + slack)) {
    return Expr::unknown();
  }
  return sym::max(static_cast<int64_t>(std::ceil(steps)), 0);
}

void infer_range(Inference& in) {
  if (is_float(in.dtype())) return in.set_shape(Shape{float_range_length(in)});
  const Expr start = in.scalar(0);
  const Expr delta = in.scalar(2);
  const Expr length = sym::max(sym::ceil_div(in.scalar(1) - start, delta), 0);
  in.set_shape(Shape{mentions_newer(length, in.newest_old_symbol) ? Expr::unknown() : length});
  in.fill([&](const Ints& position) { return start + delta * position[0]; });
}

void infer_like(Inference& in) {
  in.set(0, in.dtype_attribute("dtype", in.dtype()), in.input(0).type.shape);
}

void infer_random(Inference& in) {
  in.set(0, in.dtype_attribute("dtype", DType::Float32),
         ir::to_shape(in.attributes.integers("shape")));
}

void infer_multinomial(Inference& in) {
  in.set(0, in.dtype_attribute("dtype", DType::Int32),
         Shape{in.shape_of_rank(0, 2)[0], in.attributes.integer("sample_size", 1)});
}

void infer_window(Inference& in) {
  in.set(0, in.dtype_attribute("output_datatype", DType::Float32), Shape{in.scalar(0)});
}

Expr one_side(const Expr& length) { return sym::floor_div(length, 2) + 1; }

void infer_mel_weights(Inference& in) {
  in.set(0, in.dtype_attribute("output_datatype", DType::Float32),
         Shape{one_side(in.scalar(1)), in.scalar(0)});
}

void infer_dft(Inference& in) {
  if (in.shape(0, 2) == nullptr) return in.set_shape(std::nullopt);
  Shape shape = *in.shape();
  const bool onesided = in.attributes.integer("onesided", 0) != 0;
  const bool to_real = onesided && in.attributes.integer("inverse", 0) != 0;
  const Expr axis =
      in.has(2) ? in.scalar(2) : in.attributes.integer("axis", in.node.opset() < 20 ? 1 : -2);
  if (axis.is_constant()) {
    Expr& size = shape[normalize_axis(*axis.constant(), std::ssize(shape))];
    if (to_real) size = 2 * (size - 1);
    if (in.has(1)) size = in.scalar(1);
    if (onesided && !to_real) size = one_side(size);
  } else if (onesided || in.has(1)) {
    shape = unknown_shape(shape.size());
  }
  shape.back() = to_real ? 1 : 2;
  in.set_shape(std::move(shape));
}

void infer_stft(Inference& in) {
  const Shape signal = in.shape(0, 2) != nullptr ? *in.shape() : unknown_shape(2);
  const Expr length = in.has(3) ? in.scalar(3) : in.has(2) ? in.shape_of_rank(2, 1)[0] : signal[1];
  const bool onesided = in.attributes.integer("onesided", 1) != 0;
  in.set_shape(Shape{signal[0], sym::floor_div(signal[1] - length, in.scalar(1)) + 1,
                     onesided ? one_side(length) : length, 2});
}

void infer_image_decoder(Inference& in) {
  const bool gray = in.attributes.text("pixel_format", "RGB") == "Grayscale";
  in.set(0, DType::UInt8, Shape{Expr::unknown(), Expr::unknown(), gray ? 1 : 3});
}

}  // namespace

void add_generator_rules(Rules& rules) {
  rules.add({Op::Bernoulli, Op::EyeLike, Op::RandomNormalLike, Op::RandomUniformLike}, infer_like);
  rules.add({Op::BlackmanWindow, Op::HammingWindow, Op::HannWindow}, infer_window);
  rules.add({Op::Constant}, infer_constant);
  rules.add({Op::ConstantOfShape}, infer_constant_of_shape);
  rules.add({Op::DFT}, infer_dft);
  rules.add({Op::ImageDecoder}, infer_image_decoder);
  rules.add({Op::MelWeightMatrix}, infer_mel_weights);
  rules.add({Op::Multinomial}, infer_multinomial);
  rules.add({Op::RandomNormal, Op::RandomUniform}, infer_random);
  rules.add({Op::Range}, infer_range);
  rules.add({Op::STFT}, infer_stft);
}

}  // namespace onnxsmith::ops
