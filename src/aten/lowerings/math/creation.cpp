// Tensors made from sizes and numbers.
#include <cmath>
#include <numbers>

#include "aten/lowerings/math/common.h"
#include "aten/lowerings/numbers.h"
#include "emit/arithmetic.h"
#include "emit/layout.h"
#include "emit/pointwise.h"

namespace onnxsmith::aten::math {
namespace {

using std::numbers::pi;

/// Longer sequences are cheaper to compute than to store.
constexpr int64_t kLongestStored = 4096;

Datum filled(Builder& b, const Call& call, const Datum& value, DType otherwise) {
  const auto [shape, dtype] = layout_of(call, otherwise);
  return emit::fill(b, emit::reshape(b, to_tensor(b, value, dtype), {}), shape);
}

template <int kValue>
Datum constant(Builder& b, const Call& call) {
  return filled(b, call, Expr(kValue), DType::Float32);
}

Datum full(Builder& b, const Call& call) {
  return filled(b, call, call["fill_value"], common_type(call, {"fill_value"}));
}

Datum arange(Builder& b, const Call& call) {
  const Datum start = call.has("start") ? call["start"] : Datum(Expr(0));
  const Datum& end = call["end"];
  const Datum step = call.has("step") ? call["step"] : Datum(Expr(1));
  const DType dtype = call.dtype("dtype", accumulated(result_type({start, end, step})));
  if (step.number() == 0) fail("the step of arange is zero");

  const auto whole = [&](const Datum& bound) -> std::optional<Expr> {
    if (const auto* integer = bound.get<Expr>()) return *integer;
    if (Value* tensor = bound.tensor(); tensor != nullptr && is_integer(tensor->dtype())) {
      return element_of(b, tensor);
    }
    const auto number = bound.number();
    if (!number || !(std::abs(*number) < 0x1p63)) return std::nullopt;
    if (*number != std::trunc(*number)) return std::nullopt;
    return static_cast<int64_t>(*number);
  };
  const auto first = whole(start);
  const auto last = whole(end);
  const auto stride = whole(step);
  if (first && last && stride && *stride != 0) {
    if (*first == 0 && *stride == 1) return Array(b, emit::iota(b, *last)).to(dtype);
    return Array(b, emit::range(b, b.integer(*first), b.integer(*last), b.integer(*stride)))
        .to(dtype);
  }

  const auto as = [&](const Datum& bound, DType type) {
    return Array(b, to_tensor(b, bound, type));
  };
  const auto real = [&](const Datum& bound) { return as(bound, DType::Float64); };
  Expr count;
  if (start.number() && end.number() && step.number()) {
    const double steps = std::ceil((*end.number() - *start.number()) / *step.number());
    if (!(steps >= 0 && steps < 0x1p63)) fail("the bounds of arange do not suit its step");
    count = static_cast<int64_t>(steps);
    if (steps <= kLongestStored && is_float(dtype)) {
      return tabulate(b, *count.constant(), dtype,
                      [&](double i) { return *start.number() + i * *step.number(); });
    }
  } else {
    count = as_integer(((real(end) - real(start)) / real(step)).apply(Op::Ceil).to(DType::Int64));
  }
  // Range would add up its steps, and their rounding errors.
  const DType wide = working_type(accumulated(dtype));
  return (Array(b, emit::iota(b, count)).to(wide) * as(step, wide) + as(start, wide)).to(dtype);
}

Datum linspace(Builder& b, const Call& call) {
  const DType dtype = call.dtype("dtype", DType::Float32);
  const DType wide = is_float(dtype) ? working_type(dtype) : DType::Float64;
  const Array start = input(b, call, "start", dtype).to(wide);
  return evenly_spaced(start, input(b, call, "end", dtype).to(wide), call.size("steps")).to(dtype);
}

Datum logspace(Builder& b, const Call& call) {
  const DType dtype = call.dtype("dtype", DType::Float32);
  const Array start = input(b, call, "start", dtype).to(DType::Float64);
  const Array end = input(b, call, "end", dtype).to(DType::Float64);
  return power(call.real("base", 10), evenly_spaced(start, end, call.size("steps"))).to(dtype);
}

Datum eye(Builder& b, const Call& call) {
  const Array rows(b, emit::iota(b, call.size("n")));
  const Array columns(b, emit::iota(b, call.size("m", call.size("n"))));
  return rows.unsqueeze({1}).equals(columns).to(call.dtype("dtype", DType::Float32));
}

template <bool kUpper>
Datum triangle(Builder& b, const Call& call) {
  return emit::triangle(input(b, call), kUpper, call.size("diagonal", 0));
}

template <bool kUpper>
Datum triangle_indices(Builder& b, const Call& call) {
  const Array ones = emit::full(b, {call.size("row"), call.size("col")}, 1, DType::Bool);
  const Array kept = emit::triangle(ones, kUpper, call.size("offset", 0));
  Array indices = kept.apply(Op::NonZero);
  const auto bounds =
      sym::constants(Shape{call.size("row"), call.size("col"), call.size("offset", 0)});
  if (bounds && (*bounds)[0] <= kLongestStored * kLongestStored) {
    const int64_t columns = (*bounds)[1];
    int64_t count = 0;
    for (int64_t row = 0; row < (*bounds)[0]; ++row) {
      const int64_t left = std::clamp<int64_t>(row + (*bounds)[2] + (kUpper ? 0 : 1), 0, columns);
      count += kUpper ? columns - left : left;
    }
    indices = indices.reshape({2, count});
  }
  return indices.to(call.dtype("dtype", DType::Int64));
}

/// `shape` maps a place in the window, from 0 to 1, to its height.
Datum window(Builder& b, const Call& call, const std::function<double(double)>& shape) {
  const int64_t length = call.integer("window_length");
  const auto span = static_cast<double>(call.flag("periodic", true) ? length : length - 1);
  return tabulate(b, length, call.dtype("dtype", DType::Float32),
                  [&](double i) { return length == 1 ? 1 : shape(i / span); });
}

Datum cosine_window(Builder& b, const Call& call, double a0, double a1, double a2) {
  return window(b, call, [&](double t) {
    return a0 - a1 * std::cos(2 * pi * t) + a2 * std::cos(4 * pi * t);
  });
}

/// The modified Bessel function of order 0.
double bessel_i0(double x) {
  double sum = 1;
  double term = 1;
  for (int k = 1; term > sum * 1e-17; ++k) {
    term *= x * x / (4.0 * k * k);
    sum += term;
  }
  return sum;
}

Datum kaiser_window(Builder& b, const Call& call) {
  const double beta = call.real("beta", 12);
  return window(b, call, [&](double t) {
    return bessel_i0(2 * beta * std::sqrt(t * (1 - t))) / bessel_i0(beta);
  });
}

}  // namespace

/// Each half is measured from its own end, so that both ends are exact.
Array evenly_spaced(const Array& start, const Array& end, const Expr& steps) {
  Builder& b = start.builder();
  const Array index = Array(b, emit::iota(b, steps));
  const Array step = (end - start) / sym::max(steps - 1, 1);
  const Array rising = start + step * index.to(start.dtype());
  const Array falling = end - step * ((steps - 1) - index).to(start.dtype());
  return where(index < sym::max(sym::floor_div(steps, 2), 1), rising, falling);
}

void register_creation(Registry& registry) {
  registry.add(
      {"aten.zeros", "aten.zeros_like", "aten.new_zeros", "aten.zero", "aten._efficientzerotensor"},
      constant<0>);
  // Their elements may be anything.
  registry.add({"aten.empty", "aten.empty_like", "aten.new_empty", "aten.empty_strided",
                "aten.new_empty_strided", "aten.empty_permuted"},
               constant<0>);
  registry.add({"aten.ones", "aten.ones_like", "aten.new_ones"}, constant<1>);
  registry.add({"aten.full", "aten.full_like", "aten.new_full"}, full);
  registry.add("aten.fill", [](Builder& b, const Call& call) {
    return filled(b, call, call["value"], DType::Unknown);
  });
  registry.add("aten.scalar_tensor", [](Builder& b, const Call& call) -> Datum {
    return input(b, call, "s", call.dtype("dtype", DType::Float32));
  });

  registry.add("aten.arange", arange);
  registry.add("aten.linspace", linspace);
  registry.add("aten.logspace", logspace);
  registry.add("aten.eye", eye);
  registry.add("aten.tril", triangle<false>);
  registry.add("aten.triu", triangle<true>);
  registry.add("aten.tril_indices", triangle_indices<false>);
  registry.add("aten.triu_indices", triangle_indices<true>);

  registry.add("aten.hann_window",
               [](Builder& b, const Call& call) { return cosine_window(b, call, 0.5, 0.5, 0); });
  registry.add("aten.hamming_window", [](Builder& b, const Call& call) {
    return cosine_window(b, call, call.real("alpha", 0.54), call.real("beta", 0.46), 0);
  });
  registry.add("aten.blackman_window", [](Builder& b, const Call& call) {
    return cosine_window(b, call, 0.42, 0.5, 0.08);
  });
  registry.add("aten.bartlett_window", [](Builder& b, const Call& call) {
    return window(b, call, [](double t) { return 1 - std::abs(2 * t - 1); });
  });
  registry.add("aten.kaiser_window", kaiser_window);
}

}  // namespace onnxsmith::aten::math
