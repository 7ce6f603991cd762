#include "aten/lowerings/quantized/dynamic.h"

#include <limits>

#include "aten/lowerings/nn/common.h"
#include "aten/lowerings/quantized/families.h"
#include "aten/lowerings/quantized/grid.h"
#include "base/error.h"
#include "emit/array.h"
#include "emit/pointwise.h"
#include "ops/arguments.h"
#include "tensor/recipes.h"

namespace onnxsmith::aten {
namespace {

using emit::Array;

constexpr double kFloatEpsilon = std::numeric_limits<float>::epsilon();

/// They include 0, which every grid must hold.
struct Extremes {
  Extremes(const Array& x, const Ints& axes, bool keep_dims)
      : low(minimum(x.reduce(Op::ReduceMin, axes, keep_dims), 0.0)),
        high(maximum(x.reduce(Op::ReduceMax, axes, keep_dims), 0.0)) {}
  explicit Extremes(const Array& x) : Extremes(x, ops::all_axes(x.rank()), false) {}

  Array low, high;
};

Array float_input(Builder& b, const Call& call) {
  return Array(b, input_of(call)).to(DType::Float32);
}

/// The grid of PyTorch's own kernels. DynamicQuantizeLinear has no 7-bit form.
Grid choose_grid(const Array& x, bool reduce_range) {
  // They keep the scale a normal float16 number, but take the zero point from the true one.
  constexpr double kSmallestScale = 6.1e-5;
  Builder& b = x.builder();
  const Extremes extremes(x);
  const Array step = maximum((extremes.high - extremes.low) / (reduce_range ? 127.0 : 255.0),
                             std::numeric_limits<float>::min());
  Value* zero_point =
      b.op(Op::QuantizeLinear, {(-extremes.low).value(), step.value(), b.scalar(0, DType::UInt8)});
  return {maximum(step, kSmallestScale).value(), zero_point};
}

/// int8 codes plus 128, as uint8.
Tensor shifted_to_unsigned(const Tensor& codes) {
  const double shift = 128;
  const Tensor sum = tensor::add(tensor::cast(codes, DType::Float32),
                                 Tensor::from_doubles(DType::Float32, {}, {&shift, 1}));
  return tensor::cast(sum, DType::UInt8);
}

Datum lower_dynamic_linear(Builder& b, const Call& call) {
  return dynamic_linear(b, input_of(call), call.tensor("weight"), call.optional_tensor("bias"),
                        call.flag("reduce_range", false));
}

Datum lower_choose_grid(Builder& b, const Call& call) {
  const Grid grid = choose_grid(float_input(b, call), call.flag("reduce_range", false));
  return Values{grid.scale, grid.zero_point};
}

Datum lower_choose_qparams(Builder& b, const Call& call) {
  const Extremes extremes(float_input(b, call));
  const double first = call.real("quant_min");
  const double last = call.real("quant_max");
  const double least = call.real("eps", kFloatEpsilon);
  const auto results = [](const Array& scale, const Array& zero_point) {
    return Values{scale.to(DType::Float64).reshape({1}).value(),
                  zero_point.to(DType::Int64).reshape({1}).value()};
  };
  if (is_named(call, "symmetric")) {
    const Array scale =
        maximum(maximum(-extremes.low, extremes.high) / ((last - first) / 2), least);
    const bool is_signed = !is_unsigned(call.dtype("dtype", DType::Int8));
    return results(scale, scale.like(is_signed ? 0.0 : 128.0));
  }
  const Array scale = maximum((extremes.high - extremes.low) / (last - first), least);
  return results(scale, minimum(first - round_even(extremes.low / scale), last));
}

Datum lower_choose_per_token(Builder& b, const Call& call) {
  const Array x = float_input(b, call);
  const Array scale = maximum(x.apply(Op::Abs).reduce(Op::ReduceMax, {-1}, true), 1e-5) / 127.0;
  return Values{scale.value(), emit::full(b, scale.shape(), 0, scale.dtype()).value()};
}

Datum lower_choose_per_token_asymmetric(Builder& b, const Call& call) {
  const Extremes extremes(float_input(b, call), {-1}, true);
  const Array scale = maximum((extremes.high - extremes.low) / 255.0, kFloatEpsilon);
  const Array low = extremes.low / scale;
  const Array high = extremes.high / scale;
  const Array zero_point = where((low - 128.0) + (high + 127.0) > 0.0, -128.0 - low, 127.0 - high);
  const Array nearest = round_even(minimum(maximum(zero_point, -128.0), 127.0));
  return Values{scale.to(DType::Float64).value(), nearest.to(DType::Int64).value()};
}

}  // namespace

Value* dynamic_linear(Builder& b, Value* x, Value* weight, Value* bias, bool reduce_range) {
  const ir::Node* stored = stored_weight(weight);
  if (stored == nullptr) return linear(b, x, weight, bias);
  const Grid of_weight = grid_of(*stored);
  if (of_weight.axis.value_or(0) != 0) {
    unsupported("its weight has a scale for each input. Quantize it along axis 0");
  }
  const Value* rows = stored->input(0);
  Tensor transposed = tensor::permute(*rows->constant(), {1, 0});
  Tensor zeros = *of_weight.zero_point->constant();
  // On x86 without VNNI, sums of 8-bit inputs times signed weights saturate. Unsigned ones do not.
  if (!reduce_range && rows->dtype() == DType::Int8) {
    transposed = shifted_to_unsigned(transposed);
    zeros = shifted_to_unsigned(zeros);
  }
  Value* columns = b.model().new_constant(transposed, rows->name);

  const Grid grid = choose_grid(Array(b, x), reduce_range);
  Value* codes = quantize(b, x, grid, full_range(DType::UInt8));
  const Array sums(
      b, b.op(Op::MatMulInteger, {codes, columns, grid.zero_point,
                                  zeros.uniform_value() == 0 ? nullptr : b.constant(zeros)}));
  const Array scale = Array(b, grid.scale) * Array(b, of_weight.scale);
  const Array product = sums.to(DType::Float32) * scale;
  return (bias != nullptr ? product + Array(b, bias) : product).value();
}

void register_dynamic_quantization(Registry& registry) {
  registry.add("onnxsmith.dynamic_linear", lower_dynamic_linear);
  registry.add("onnxsmith.choose_grid", lower_choose_grid);
  registry.add(
      {"quantized_decomposed.choose_qparams", "quantized_decomposed.choose_qparams_symmetric"},
      lower_choose_qparams);
  registry.add("quantized_decomposed.choose_qparams_per_token", lower_choose_per_token);
  registry.add({"quantized_decomposed.choose_qparams_per_token_asymmetric",
                "quantized_decomposed._choose_qparams_per_token_asymmetric_impl"},
               lower_choose_per_token_asymmetric);
}

}  // namespace onnxsmith::aten
