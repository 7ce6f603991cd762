// Finding values among others: in sorted sequences, sets and bins.
#include <bit>
#include <cmath>

#include "aten/lowerings/math/common.h"
#include "emit/arithmetic.h"
#include "emit/indexing.h"
#include "emit/layout.h"
#include "emit/scan.h"
#include "emit/sorting.h"

namespace onnxsmith::aten::math {
namespace {

/// Up to this many, comparing with every element is cheaper than bisecting.
constexpr int64_t kShortSequence = 32;
/// Bisection needs a bound on its steps where a length is dynamic.
constexpr int64_t kLongestSequence = int64_t{1} << 40;

/// Where each value belongs in the last axis of `sequence`. That is one vector, or has the leading
/// axes of `values`.
Array insertion_points(const Array& sequence, const Array& values, bool right) {
  // Written so that NaN goes to the end.
  const auto precedes = [&](const Array& element, const Array& value) {
    return !(right ? element > value : element >= value);
  };
  const Expr& length = sequence.dim(-1);
  if (sym::known_at_most(length, kShortSequence)) {
    const Array rows = sequence.rank() == 1 ? sequence : sequence.unsqueeze({-2});
    return count(precedes(rows, values.unsqueeze({-1})), {-1});
  }
  // One more element gives finished searches, and those of an empty sequence, something to read.
  Shape last = sequence.shape();
  last.back() = 1;
  const Array padded = sequence.append(emit::full(values.builder(), last, 0, values.dtype()), -1);
  Array low = emit::full(values.builder(), values.shape(), 0, DType::Int64);
  Array high = low + length;
  const auto longest = static_cast<uint64_t>(std::min(length.range().max, kLongestSequence));
  for (int step = std::bit_width(longest); step > 0; --step) {
    const Array middle = (low + high) / 2;
    const Array element = padded.rank() == 1 ? padded.gather(0, middle)
                                             : gather_elements(padded, padded.rank() - 1, middle);
    const Array onwards = precedes(element, values) & (middle < high);
    low = where(onwards, middle + 1, low);
    high = where(onwards, high, middle);
  }
  return low;
}

Datum search(Builder& b, const Call& call) {
  const std::string_view name = call.has("boundaries") ? "boundaries" : "sorted_sequence";
  const DType dtype = common_type(call, {name, "self"});
  Array sequence = input(b, call, name, dtype);
  if (call.has("sorter"))
    sequence = gather_elements(sequence, sequence.rank() - 1, input(b, call, "sorter"));
  const bool right = call.flag("right", false) || call.text("side", "left") == "right";
  const Array points = insertion_points(sequence, input(b, call, "self", dtype), right);
  return call.flag("out_int32", false) ? points.to(DType::Int32) : points;
}

Datum isin(Builder& b, const Call& call) {
  const std::string_view sought = call.has("elements") ? "elements" : "element";
  const std::string_view among = call.has("test_elements") ? "test_elements" : "test_element";
  const DType dtype = common_type(call, {sought, among});
  const Array elements = input(b, call, sought, dtype).unsqueeze({-1});
  const Array found = any(elements.equals(input(b, call, among, dtype).flatten()), {-1});
  return call.flag("invert", false) ? !found : found;
}

/// Results that were not asked for are empty.
Datum unique_results(const Call& call, const Array& values, const Array& inverse,
                     const Array& counts) {
  // With an axis, PyTorch gives all three in any case.
  const auto if_asked = [&](std::string_view flag, const Array& result) {
    const bool asked = call.has("dim") || call.flag(flag, false);
    return asked ? result : result.with(result.builder().ints({}));
  };
  return Datum::List{values, if_asked("return_inverse", inverse),
                     if_asked("return_counts", counts)};
}

struct Runs {
  Array values;
  /// The run that each slice is in.
  Array inverse;
  Array counts;
};

/// Merges equal neighbours along an axis. NaN equals nothing.
Runs runs_of(const Array& x, int64_t axis) {
  Builder& b = x.builder();
  const Array positions(b, emit::iota(b, x.dim(axis)));
  Ints others = all_axes(x);
  std::erase(others, axis);
  const Array changes = any(x.differs(x.gather(axis, maximum(positions - 1, 0))), others);
  const Array begins = changes | positions.equals(0);
  const Array starts = true_positions(begins);
  const Array bounds = starts.append(x.with(b.vector({&x.dim(axis), 1})), 0);
  const Array counts = (bounds.slice(0, 1, emit::kToEnd) - starts).reshape(starts.shape());
  return {x.gather(axis, starts), emit::cumulative_sum(begins.to(DType::Int64), 0) - 1, counts};
}

Datum unique_consecutive(Builder& b, const Call& call) {
  const Array x = input(b, call);
  if (call.has("dim")) {
    const Runs runs = runs_of(at_least_vector(x), wrap_axis(call.integer("dim"), x.rank()));
    return unique_results(call, runs.values, runs.inverse, runs.counts);
  }
  const Runs runs = runs_of(x.flatten(), 0);
  return unique_results(call, runs.values, runs.inverse.reshape(x.shape()), runs.counts);
}

/// By sorting, because ONNX Runtime's Unique merges NaN with its neighbours, and is slow.
Datum unique(Builder& b, const Call& call) {
  const Array x = input(b, call);
  const auto [sorted, order] = top_k(x.flatten(), 0, sym::product(x.shape()), false);
  const Runs runs = runs_of(sorted, 0);
  const Array ranks = top_k(order, 0, order.dim(0), false).indices;
  return unique_results(call, runs.values, runs.inverse.gather(0, ranks).reshape(x.shape()),
                        runs.counts);
}

Datum unique_slices(Builder& b, const Call& call) {
  const Array x = at_least_vector(input(b, call));
  const ir::Attributes attributes = {{"axis", wrap_axis(call.integer("dim"), x.rank())}};
  const Values results = b.op(Op::Unique, {x.value()}, attributes, 4);
  return Datum::List{results[0], results[2], results[3]};
}

/// The sum of the weights in each of `bins` bins. A weight whose `index` is `bins` counts in none.
Array fill_bins(const Array& index, const Array& weights, const Expr& bins) {
  const Array zeros = emit::full(index.builder(), {bins + 1}, 0, weights.dtype());
  return scatter_elements(zeros, 0, index, weights.expand(index.shape()), emit::Combine::Add)
      .slice(0, 0, bins);
}

Datum bincount(Builder& b, const Call& call) {
  const Array index = input(b, call, "self", DType::Int64);
  const Array largest = maximum(index.reduce(Op::ReduceMax, {0}), -1);
  const Expr bins = as_integer(maximum(largest + 1, call.size("minlength", 0)));
  if (!call.has("weights")) return fill_bins(index, index.like(1), bins);
  const Array weights = input(b, call, "weights");
  return fill_bins(index, weights.dtype() == DType::Float32 ? weights : weights.to(DType::Float64),
                   bins);
}

/// The range of a histogram of a vector: the given one, else that of the data; never a single
/// point.
std::pair<Array, Array> histogram_range(const Array& x,
                                        std::optional<std::pair<double, double>> given,
                                        double margin) {
  if (!given && x.dim(0) == 0) given = {0, 1};
  const Array low = given ? x.like(given->first) : x.reduce(Op::ReduceMin, {0});
  const Array high = given ? x.like(given->second) : x.reduce(Op::ReduceMax, {0});
  const Array widening = low.equals(high).to(x.dtype()) * margin;
  return {low - widening, high + widening};
}

Datum histc(Builder& b, const Call& call) {
  const Array given = input(b, call).flatten();
  const Array x = given.to(floating(given.dtype()));
  const int64_t bins = call.integer("bins", 100);
  const std::pair bounds(call.real("min", 0), call.real("max", 0));
  const bool is_given = bounds.first != bounds.second || x.dim(0) == 0;
  const auto [low, high] = histogram_range(x, is_given ? std::optional(bounds) : std::nullopt, 1);
  const Array inside = (x >= low) & (x <= high);
  const Array place = where(inside, (x - low) * bins / (high - low), 0).to(DType::Int64);
  const Array index = where(inside, minimum(place, bins - 1), bins);
  return fill_bins(index, index.like(1), bins).to(given.dtype());
}

/// `points` has one row for each point. Gives the histogram, then the edges along each of its axes.
std::pair<Array, Datum::List> histogram_of(const Call& call, const Array& points) {
  Builder& b = points.builder();
  const auto rank = points.dim(1).constant();
  if (!rank) unsupported("the number of a histogram's axes is dynamic");
  const auto* listed = call["bins"].get<Datum::List>();
  const std::vector<double> range = call.has("range") ? call.reals("range") : std::vector<double>();

  Array index = emit::full(b, {points.dim(0)}, 0, DType::Int64);
  Array inside = index.like(1).to(DType::Bool);
  Array volume = points.like(1);
  Shape shape;
  Datum::List all_edges;
  for (int64_t axis = 0; axis < *rank; ++axis) {
    const Array x = points.select(1, axis);
    const Datum& bins = listed != nullptr ? listed->at(axis) : call["bins"];
    Array edges = x.with(bins.tensor());
    if (const auto* count = bins.get<Expr>()) {
      std::optional<std::pair<double, double>> given;
      if (!range.empty()) given.emplace(range.at(2 * axis), range.at(2 * axis + 1));
      const auto [low, high] = histogram_range(x, given, 0.5);
      edges = evenly_spaced(low, high, *count + 1);
    }
    if (edges.value() == nullptr) fail("its bins are neither counts nor edges");
    const Expr count = edges.dim(0) - 1;
    inside = inside & (x >= edges.select(0, 0)) & (x <= edges.select(0, count));
    index = index * count + minimum(insertion_points(edges, x, true), count) - 1;
    volume = volume.unsqueeze({-1}) * (edges.slice(0, 1, count + 1) - edges.slice(0, 0, count));
    shape.push_back(count);
    all_edges.push_back(edges);
  }
  const Expr total = sym::product(shape);
  const Array weights = call.has("weight") ? input(b, call, "weight").flatten() : points.like(1);
  Array histogram = fill_bins(where(inside, index, total), weights, total).reshape(shape);
  if (call.flag("density", false))
    histogram = histogram / histogram.sum(all_axes(histogram)) / volume;
  return {histogram, all_edges};
}

Datum histogram(Builder& b, const Call& call) {
  const auto [counts, edges] = histogram_of(call, input(b, call).flatten().unsqueeze({1}));
  return Datum::List{counts, edges.front()};
}

Datum histogramdd(Builder& b, const Call& call) {
  const Array x = input(b, call);
  require_rank(x.value(), 1, INT64_MAX);
  const Expr count = sym::product(std::span(x.shape()).first(x.rank() - 1));
  const auto [counts, edges] = histogram_of(call, x.reshape({count, x.dim(-1)}));
  return Datum::List{counts, edges};
}

}  // namespace

void register_searching(Registry& registry) {
  registry.add({"aten.searchsorted", "aten.bucketize"}, search);
  registry.add("aten.isin", isin);
  registry.add({"aten._unique", "aten._unique2"}, unique);
  registry.add("aten.unique_dim", unique_slices);
  registry.add({"aten.unique_consecutive", "aten.unique_dim_consecutive"}, unique_consecutive);
  registry.add("aten.bincount", bincount);
  registry.add("aten.histc", histc);
  registry.add("aten.histogram", histogram);
  registry.add("aten.histogramdd", histogramdd);
}

}  // namespace onnxsmith::aten::math
