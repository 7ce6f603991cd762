// Running totals along an axis, and their inverses: differences and derivatives.
#include <cmath>

#include "aten/lowerings/math/common.h"
#include "emit/scan.h"

namespace onnxsmith::aten::math {
namespace {

template <Array (*kScan)(const Array&, int64_t)>
Datum accumulate(Builder& b, const Call& call) {
  const Array given = input(b, call);
  const Array x = given.to(call.dtype("dtype", accumulated(given.dtype())));
  return x.rank() == 0 ? x : kScan(x, wrap_axis(call.integer("dim"), x.rank()));
}

Array running_log_sum_exp(const Array& x, int64_t axis) {
  const auto reduce = [](const Array& terms, int64_t along) {
    return terms.reduce(Op::ReduceLogSumExp, {along});
  };
  return scan(x, axis, {log_add_exp, reduce}, -INFINITY);
}

template <bool kLargest>
Datum running_extreme_and_index(Builder& b, const Call& call) {
  const Array x = input(b, call);
  if (x.rank() == 0) return Datum::List{x, b.integer(0)};
  const int64_t axis = wrap_axis(call.integer("dim"), x.rank());
  const Array values = running_extremum(x, axis, kLargest);
  // The latest element that reaches the extremum so far.
  const Array reaches = is_float(x.dtype()) ? x.equals(values) | x.is_nan() : x.equals(values);
  return Datum::List{values, running_extremum(where(reaches, x.positions(axis), 0), axis, true)};
}

Array without_first(const Array& x, int64_t axis) { return x.slice(axis, 1, x.dim(axis)); }
Array without_last(const Array& x, int64_t axis) { return x.slice(axis, 0, -1); }

Array difference(const Array& x, int64_t axis) {
  const Op op = x.dtype() == DType::Bool ? Op::Xor : Op::Sub;
  return Array::binary(op, without_first(x, axis), without_last(x, axis));
}

/// Reduces consecutive stretches of an axis, which `lengths` or `offsets` give in their last axis.
Datum segment_reduce(Builder& b, const Call& call) {
  const Array given = input(b, call, "data");
  const int64_t axis = wrap_axis(call.integer("axis", 0), given.rank());
  const Array x = given.precise().unsqueeze({axis});
  Array bounds = input(b, call, call.has("offsets") ? "offsets" : "lengths", DType::Int64);
  while (bounds.rank() < x.rank()) bounds = bounds.unsqueeze({-1});
  const Array ends =
      call.has("offsets") ? without_first(bounds, axis) : emit::cumulative_sum(bounds, axis);
  const Array lengths = call.has("offsets") ? difference(bounds, axis) : bounds;
  const Array inside = (x.positions(axis + 1) >= ends - lengths) & (x.positions(axis + 1) < ends);

  const auto fold = [&](Op combine, double identity, const auto& reduce) {
    const Array result = reduce(where(inside, x, identity));
    return Array::binary(combine, result, call.real("initial", identity));
  };
  const std::string kind = call.text("reduce", "");
  if (kind == "max" || kind == "amax" || kind == "min" || kind == "amin") {
    const bool largest = kind.ends_with("max");
    const auto reduce = [&](const Array& all) { return extremum(all, {axis + 1}, false, largest); };
    return fold(largest ? Op::Max : Op::Min, largest ? -INFINITY : INFINITY, reduce)
        .to(given.dtype());
  }
  if (kind == "prod") {
    return fold(Op::Mul, 1,
                [&](const Array& all) { return all.reduce(Op::ReduceProd, {axis + 1}); })
        .to(given.dtype());
  }
  const Array sums = fold(Op::Add, 0, [&](const Array& all) { return all.sum({axis + 1}); });
  if (kind == "sum") return sums.to(given.dtype());
  const Array counts = lengths.squeeze({axis + 1}).to(x.dtype());
  return (sums / (call.has("initial") ? maximum(counts, 1) : counts)).to(given.dtype());
}

Datum diff(Builder& b, const Call& call) {
  const int64_t times = call.integer("n", 1);
  if (times == 0) return input(b, call);
  const DType dtype = common_type(call, {"self", "prepend", "append"});
  Array x = input(b, call, "self", dtype);
  const int64_t axis = wrap_axis(call.integer("dim", -1), x.rank());
  if (call.has("prepend")) x = input(b, call, "prepend", dtype).append(x, axis);
  if (call.has("append")) x = x.append(input(b, call, "append", dtype), axis);
  for (int64_t i = 0; i < times && x.dim(axis) != 0; ++i) x = difference(x, axis);
  return x;
}

/// The area of each trapezoid under `y`, and the axis that they lie along.
std::pair<Array, int64_t> trapezoids(Builder& b, const Call& call, DType dtype) {
  const Array y = input(b, call, "y", dtype);
  const int64_t axis = wrap_axis(call.integer("dim", -1), y.rank()) - y.rank();
  const Array heights = (without_first(y, axis) + without_last(y, axis)) * 0.5;
  if (!call.has("x")) return {scaled(heights, call["dx"]), axis};
  Array x = input(b, call, "x", dtype);
  if (x.rank() == 1) x = x.along(axis, y.rank());
  while (x.rank() < y.rank()) x = x.unsqueeze({0});
  // PyTorch counts the axis from the front, even if `x` has more axes.
  const int64_t from_front = axis + y.rank();
  return {heights * difference(x, from_front), from_front};
}

template <bool kRunning>
Datum integrate(Builder& b, const Call& call) {
  const DType result = floating(common_type(call, {"y", "x"}));
  const auto [areas, axis] = trapezoids(b, call, working_type(result));
  return (kRunning ? emit::cumulative_sum(areas, axis) : areas.sum({axis})).to(result);
}

/// The derivative of the parabola through three points, at `place`: -1, 0 or 1 for the first,
/// middle or last one. The slopes and widths are those of the two intervals.
Array parabola_slope(const Array& slopes, const Array& widths, int64_t axis, int place) {
  const Array left = without_last(slopes, axis);
  const Array right = without_first(slopes, axis);
  const Array before = without_last(widths, 0);
  const Array after = without_first(widths, 0);
  const Array bend = (right - left) / (before + after);
  return place == 1   ? right + bend * after
         : place == 0 ? left + bend * before
                      : left - bend * before;
}

Array derivative(const Array& y, int64_t axis, const Datum& spacing, int64_t edge_order) {
  Builder& b = y.builder();
  Array widths = spacing.is_none() ? y.like(1) : y.with(to_tensor(b, spacing, y.dtype()));
  widths = widths.rank() == 0 ? widths.expand({y.dim(axis) - 1}) : difference(widths, 0);
  widths = widths.along(axis, y.rank());
  const Array slopes = difference(y, axis) / widths;
  const auto edge = [&](int place) {
    return edge_order == 1 ? slopes : parabola_slope(slopes, widths, axis, place);
  };
  const Array first = edge(-1).slice(axis, 0, 1);
  const Array last = edge(1).slice(axis, -1, y.dim(axis));
  return first.append(parabola_slope(slopes, widths, axis, 0), axis).append(last, axis);
}

Datum gradient(Builder& b, const Call& call) {
  const Array y = input(b, call);
  const Ints axes = call.has("dim") ? wrap_axes(y, call.integers("dim")) : all_axes(y);
  const auto* spacings = call["spacing"].get<Datum::List>();
  Datum::List results;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Datum& spacing = spacings != nullptr ? spacings->at(i) : call["spacing"];
    const DType dtype = floating(result_type({y, spacing}));
    const int64_t edge_order = call.integer("edge_order", 1);
    results.push_back(
        derivative(y.to(working_type(dtype)), axes[i], spacing, edge_order).to(dtype));
  }
  return results;
}

template <bool kLargest>
constexpr emit::Fold kExtremum = {
    .combine = [](const Array& x,
                  const Array& y) { return kLargest ? maximum(x, y) : minimum(x, y); },
    .reduce = [](const Array& x, int64_t axis) { return extremum(x, {axis}, false, kLargest); }};

}  // namespace

Array running_extremum(const Array& x, int64_t axis, bool largest) {
  // The first element is part of every result, so repeating it changes nothing.
  const Array first = x.precise().slice(axis, 0, 1).unsqueeze({axis});
  return scan(x, axis, largest ? kExtremum<true> : kExtremum<false>, first);
}

void register_cumulative(Registry& registry) {
  registry.add("aten.cumsum", accumulate<emit::cumulative_sum>);
  registry.add("aten.cumprod", accumulate<emit::cumulative_product>);
  registry.add({"aten.logcumsumexp", "aten._logcumsumexp"}, accumulate<running_log_sum_exp>);
  registry.add("aten.cummax", running_extreme_and_index<true>);
  registry.add("aten.cummin", running_extreme_and_index<false>);
  registry.add("aten.segment_reduce", segment_reduce);
  registry.add("aten.diff", diff);
  registry.add({"aten.trapezoid", "aten.trapz"}, integrate<false>);
  registry.add("aten.cumulative_trapezoid", integrate<true>);
  registry.add("aten.gradient", gradient);
}

}  // namespace onnxsmith::aten::math
