#include <algorithm>
#include <cmath>

#include "aten/lowerings/nn/common.h"
#include "aten/lowerings/numbers.h"
#include "aten/lowerings/quantized/families.h"
#include "aten/lowerings/quantized/grid.h"
#include "base/error.h"
#include "emit/arithmetic.h"
#include "emit/array.h"
#include "emit/layout.h"
#include "emit/pointwise.h"
#include "ops/arguments.h"
#include "ops/schema.h"

namespace onnxsmith::aten {
namespace {

using emit::Array;

const Datum& scale_of(const Call& call) { return call[call.has("scales") ? "scales" : "scale"]; }

const Datum& zero_point_of(const Call& call) {
  return call[call.has("zero_points") ? "zero_points" : "zero_point"];
}

int64_t known_integer(Builder& b, const Call& call, std::string_view name) {
  if (call[name].tensor() == nullptr) return call.integer(name);
  const auto known = constant_result(b, call.tensor(name));
  if (!known || known->size() != 1) {
    unsupported("its {} is only known at run time. Make it a constant", name);
  }
  return known->to_ints()[0];
}

CodeRange range_of(Builder& b, const Call& call, DType codes) {
  if (!call.has("quant_min")) return full_range(codes);
  return {known_integer(b, call, "quant_min"), known_integer(b, call, "quant_max")};
}

/// The input in a shape that has one scale for each index of one axis, or one for all.
struct Channels {
  Value* x = nullptr;
  std::optional<int64_t> axis;
};

Channels channels_of(Builder& b, const Call& call) {
  Value* x = input_of(call);
  if (is_named(call, "per_token") || is_named(call, "group")) {
    const Value* scales = scale_of(call).tensor();
    if (scales == nullptr) fail("its scales are no tensor");
    const Expr rows = sym::product(scales->shape());
    const Expr width =
        is_named(call, "group") ? floor_div(sym::product(x->shape()), rows) : x->dim(-1);
    return {reshape(b, x, {rows, width}), 0};
  }
  if (call.flag("per_row_fake_quant", false)) {
    return {x, wrap_axis(call.integer("ch_axis"), x->rank())};
  }
  if (call.has("axis")) return {x, wrap_axis(call.integer("axis"), x->rank())};
  return {x};
}

Datum lower_quantize(Builder& b, const Call& call) {
  const auto [x, axis] = channels_of(b, call);
  const DType codes = call.dtype("dtype", DType::UInt8);
  const Grid grid = make_grid(b, scale_of(call), zero_point_of(call), axis, codes);
  return reshape(b, quantize(b, x, grid, range_of(b, call, codes)), input_of(call)->shape());
}

Datum lower_dequantize(Builder& b, const Call& call) {
  auto [codes, axis] = channels_of(b, call);
  if (const auto weight = constant_result(b, codes); weight && codes->constant() == nullptr) {
    codes = b.model().new_constant(*weight, input_of(call)->name);
  }
  const Grid grid = make_grid(b, scale_of(call), zero_point_of(call), axis, codes->dtype());
  const DType dtype = call.dtype("out_dtype", call.dtype("output_dtype", DType::Float32));
  return cast(b, reshape(b, dequantize(b, codes, grid), input_of(call)->shape()), dtype);
}

/// The narrowest type that QuantizeLinear gives and that holds the range.
std::optional<DType> code_type(const Builder& b, CodeRange range) {
  for (const DType dtype : {DType::UInt8, DType::Int8, DType::UInt16, DType::Int16}) {
    const CodeRange full = full_range(dtype);
    if (full.low <= range.low && range.high <= full.high &&
        ops::accepts(Op::QuantizeLinear, b.opset(), 2, dtype)) {
      return dtype;
    }
  }
  return std::nullopt;
}

/// For a range that no such type holds.
Array round_in_floats(const Array& x, const Datum& scale, const Datum& zero_point,
                      std::optional<int64_t> axis, CodeRange range) {
  const auto spread = [&](const Datum& datum) {
    const Array numbers = x.with(as_value(x.builder(), datum)).to(DType::Float32);
    return axis ? numbers.along(*axis, x.rank()) : numbers.reshape({});
  };
  const Array step = spread(scale);
  const Array zero = spread(zero_point);
  const Array steps = round_even(x * (1.0 / step));
  const Array low = static_cast<double>(range.low) - zero;
  const Array high = static_cast<double>(range.high) - zero;
  return minimum(maximum(steps, low), high) * step;
}

/// A zero point that training moves is a float, which counts as the nearest code.
Datum learned_zero_point(Builder& b, const Call& call, CodeRange range) {
  const auto learned = constant_result(b, call.tensor("zero_point"));
  if (!learned) unsupported("its zero point is only known at run time. Make it a parameter");
  std::vector<double> codes = learned->to_doubles();
  for (double& code : codes) code = std::clamp<double>(std::nearbyint(code), range.low, range.high);
  return b.constant(Tensor::from_doubles(DType::Int64, learned->dims(), codes));
}

Value* fake_quantize(Builder& b, const Call& call) {
  const auto [x, axis] = channels_of(b, call);
  const CodeRange range = range_of(b, call, DType::UInt8);
  const Datum zero_point =
      is_named(call, "learnable") ? learned_zero_point(b, call, range) : zero_point_of(call);
  const auto codes = code_type(b, range);
  if (!codes) {
    const Array floats = Array(b, x).to(DType::Float32);
    return round_in_floats(floats, scale_of(call), zero_point, axis, range).to(x->dtype()).value();
  }
  const Grid grid = make_grid(b, scale_of(call), zero_point, axis, *codes);
  return cast(b, dequantize(b, quantize(b, x, grid, range), grid), x->dtype());
}

Datum lower_fake_quantize(Builder& b, const Call& call) {
  if (call.has("observer_on") && known_integer(b, call, "observer_on") != 0) {
    unsupported(
        "its observer is on, so its scale would change with each input. Apply "
        "torch.ao.quantization.disable_observer to the model first");
  }
  const auto is_off = [&](std::string_view flag) {
    return call.has(flag) && known_integer(b, call, flag) == 0;
  };
  Value* result = is_off("fake_quant_on") || is_off("fake_quant_enabled") ? input_of(call)
                                                                          : fake_quantize(b, call);
  // The second result is a mask for the gradient.
  if (is_named(call, "helper_functional")) {
    return Datum::List{result,        Datum(),           call["running_min"], call["running_max"],
                       call["scale"], call["zero_point"]};
  }
  if (is_named(call, "cachemask") || is_named(call, "helper")) return Values{result, nullptr};
  return result;
}

Datum lower_conversion(Builder& b, const Call& call) {
  return cast(b, input_of(call), call.dtype("dtype", DType::Float32));
}

/// How many elements go into each mean, if that is always the same.
std::optional<int64_t> averaged_count(const Call& call) {
  const Value* x = call.tensor("self");
  Shape window;
  if (call.has("kernel_size")) {
    if (!call.flag("count_include_pad", true) || call.flag("ceil_mode", false)) return std::nullopt;
    if (call.has("divisor_override")) return call.integer("divisor_override");
    window = sizes_per_axis(call, "kernel_size", call.integer("spatial"));
  } else if (call.has("output_size")) {
    const Shape sizes = sizes_per_axis(call, "output_size", call.integer("spatial"));
    for (int64_t axis = -std::ssize(sizes); axis < 0; ++axis) {
      const Expr& size = sizes.end()[axis];
      window.push_back(floor_div(x->dim(axis), size));
      if (window.back() * size != x->dim(axis)) return std::nullopt;
    }
  } else {
    for (const int64_t axis : call.integers("dim", ops::all_axes(x->rank())))
      window.push_back(x->dim(axis));
  }
  return sym::product(window).constant();
}

/// The scale and zero point with which a mean of codes rounds as in PyTorch: their own, unless ties
/// are frequent. `rounds_codes` is for kernels that round after they add the zero point.
Datum lower_averaging_grid(Builder& b, const Call& call) {
  constexpr int64_t kRarelyTied = 128;
  const auto count = averaged_count(call);
  if (count && (*count % 2 == 1 || *count >= kRarelyTied)) {
    return Datum::List{call["scale"], call["zero_point"]};
  }
  // Padding that counts must stay at the zero point.
  const bool pads =
      std::ranges::any_of(call.integers("padding", {}), [](int64_t n) { return n > 0; });
  const bool is_free =
      !(pads && call.flag("count_include_pad", true)) && !call.has("divisor_override");
  return Datum::List{b.scalar(1, DType::Float32), call.flag("rounds_codes", false) && is_free
                                                      ? Datum(Expr(0))
                                                      : call["zero_point"]};
}

}  // namespace

void register_quantizers(Registry& registry) {
  for (const char* scheme : {"tensor", "channel", "token", "channel_group"}) {
    registry.add(formatted("quantized_decomposed.quantize_per_{}", scheme), lower_quantize);
    registry.add(formatted("quantized_decomposed.dequantize_per_{}", scheme), lower_dequantize);
  }
  registry.add("quantized_decomposed.convert_element_type", lower_conversion);
  registry.add(
      {"aten.fake_quantize_per_tensor_affine", "aten.fake_quantize_per_channel_affine",
       "aten.fake_quantize_per_tensor_affine_cachemask",
       "aten.fake_quantize_per_channel_affine_cachemask",
       "aten._fake_quantize_per_tensor_affine_cachemask_tensor_qparams",
       "aten._fake_quantize_learnable_per_tensor_affine",
       "aten._fake_quantize_learnable_per_channel_affine", "aten.fused_moving_avg_obs_fake_quant",
       "aten._fused_moving_avg_obs_fq_helper", "aten._fused_moving_avg_obs_fq_helper_functional",
       "quantized_decomposed.fake_quant_per_channel"},
      lower_fake_quantize);
  registry.add("onnxsmith.averaging_grid", lower_averaging_grid);
}

}  // namespace onnxsmith::aten
