// Sorting, and the statistics of order.
#include "emit/sorting.h"

#include <cmath>

#include "aten/lowerings/math/common.h"
#include "emit/indexing.h"
#include "emit/pointwise.h"

namespace onnxsmith::aten::math {
namespace {

using emit::Ranked;

/// `self` and its axis `dim`. A scalar becomes a vector.
struct Lane {
  Array x;
  int64_t axis;
  bool is_scalar;
  bool keep_dims;

  const Expr& length() const { return x.dim(axis); }
  Ranked sorted() const { return top_k(x, axis, length(), false); }
  /// For a result that has as many axes as `x`.
  Array restore(const Array& result) const { return is_scalar ? result.reshape({}) : result; }
  /// For a result whose axis has shrunk to one element.
  Array reduce(const Array& result) const {
    return keep_dims && !is_scalar ? result : result.squeeze({axis});
  }
};

Lane lane_of(Builder& b, const Call& call) {
  const Array given = input(b, call);
  const Array x = at_least_vector(given);
  return {x, wrap_axis(call.integer("dim", -1), x.rank()), given.rank() == 0,
          call.flag("keepdim", false)};
}

Datum ranked(Builder& b, const Call& call, const std::optional<Expr>& count, bool largest) {
  const Lane lane = lane_of(b, call);
  const Expr wanted = count && !lane.is_scalar ? *count : lane.length();
  const auto [values, indices] = top_k(lane.x, lane.axis, wanted, largest);
  return Datum::List{lane.restore(values), lane.restore(indices)};
}

Datum sort(Builder& b, const Call& call) {
  return ranked(b, call, std::nullopt, call.flag("descending", false));
}

Datum msort(Builder& b, const Call& call) {
  const Array x = input(b, call);
  return x.rank() == 0 ? x : top_k(x, 0, x.dim(0), false).values;
}

Datum kthvalue(Builder& b, const Call& call) {
  const Lane lane = lane_of(b, call);
  const Expr k = call.size("k");
  const auto [values, indices] = top_k(lane.x, lane.axis, k, false);
  const auto last = [&](const Array& x) { return lane.reduce(x.slice(lane.axis, k - 1, k)); };
  return Datum::List{last(values), last(indices)};
}

/// The values and the indices at `position`, which has one element along the axis.
Datum pick(const Lane& lane, const Ranked& sorted, const Array& position) {
  return Datum::List{lane.reduce(gather_elements(sorted.values, lane.axis, position)),
                     lane.reduce(gather_elements(sorted.indices, lane.axis, position))};
}

/// How many elements are not NaN. Those that are, are sorted to the end.
Array count_numbers(const Lane& lane) { return count(!lane.x.is_nan(), {lane.axis}, true); }

Datum median_of(const Lane& lane, bool skips_nan) {
  const Array numbers = count_numbers(lane);
  const Array middle = maximum(numbers - 1, 0) / 2;
  if (!skips_nan) return pick(lane, lane.sorted(), where(numbers < lane.length(), numbers, middle));
  const Expr centre = sym::floor_div(lane.length() - 1, 2);
  return pick(lane, lane.sorted(), where(numbers.equals(0), centre, middle));
}

template <bool kSkipsNan>
Datum median(Builder& b, const Call& call) {
  if (call.has("dim")) return median_of(lane_of(b, call), kSkipsNan);
  Array x = input(b, call).flatten();
  if (x.dim(0) == 0) return x.like(is_float(x.dtype()) ? NAN : lowest(x.dtype()));
  return median_of({x, 0, false, false}, kSkipsNan).get<Datum::List>()->front();
}

/// The smallest of the most frequent values, at its last position.
Datum mode(Builder& b, const Call& call) {
  const Lane lane = lane_of(b, call);
  const Ranked sorted = lane.sorted();
  const Array positions = lane.x.positions(lane.axis);
  const Array before = sorted.values.gather(lane.axis, maximum(positions.flatten() - 1, 0));
  const Array run_start =
      running_extremum(where(sorted.values.equals(before), 0, positions), lane.axis, true);
  return pick(lane, sorted, arg_extremum(positions - run_start, lane.axis, true, true));
}

template <bool kSkipsNan>
Datum quantile(Builder& b, const Call& call) {
  const Array given = input(b, call);
  const bool whole = !call.has("dim") || given.rank() == 0;
  const int64_t axis = whole ? 0 : wrap_axis(call.integer("dim"), given.rank());
  const Lane lane = {whole ? given.flatten() : given.move_axis(axis, -1), -1, false, false};
  const Array fractions = input(b, call, "q", given.dtype());

  const Array numbers = count_numbers(lane);
  Array rank = at_least_vector(fractions) * maximum(numbers - 1, 0).to(given.dtype());
  if (!kSkipsNan) rank = where(numbers < lane.length(), lane.length() - 1, rank);
  const Array sorted = lane.sorted().values;
  const auto at = [&](const Array& place) {
    return gather_elements(sorted, sorted.rank() - 1, place.to(DType::Int64));
  };
  const Array below = rank.apply(Op::Floor);
  const Array above = rank.apply(Op::Ceil);

  const std::string method = call.text("interpolation", "linear");
  Array result = at(method == "higher"    ? above
                    : method == "nearest" ? emit::round_even(rank)
                                          : below);
  if (method == "linear") result = interpolate(result, at(above), rank - below);
  if (method == "midpoint") result = interpolate(result, at(above), result.like(0.5));

  result = result.move_axis(-1, 0);
  if (call.flag("keepdim", false)) {
    Ints kept = whole ? all_axes(given) : Ints{axis};
    for (int64_t& index : kept) ++index;
    result = result.unsqueeze(kept);
  }
  return fractions.rank() == 0 ? result.squeeze({0}) : result;
}

}  // namespace

void register_sorting(Registry& registry) {
  registry.add("aten.sort", sort);
  registry.add("aten.argsort", [](Builder& b, const Call& call) {
    return sort(b, call).get<Datum::List>()->back();
  });
  registry.add("aten.msort", msort);
  registry.add("aten.topk", [](Builder& b, const Call& call) {
    return ranked(b, call, call.size("k"), call.flag("largest", true));
  });
  registry.add("aten.kthvalue", kthvalue);
  registry.add("aten.median", median<false>);
  registry.add("aten.nanmedian", median<true>);
  registry.add("aten.mode", mode);
  registry.add("aten.quantile", quantile<false>);
  registry.add("aten.nanquantile", quantile<true>);
}

}  // namespace onnxsmith::aten::math
