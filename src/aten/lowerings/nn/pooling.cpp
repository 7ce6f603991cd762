#include <algorithm>
#include <optional>

#include "aten/lowerings/nn/common.h"
#include "aten/lowerings/nn/families.h"
#include "base/error.h"
#include "emit/floats.h"
#include "emit/indexing.h"
#include "emit/layout.h"
#include "emit/normalization.h"
#include "emit/windows.h"

namespace onnxsmith::aten {
namespace {

using emit::Array;
using emit::Maxima;
using emit::Window;

// `ceil_mode` becomes padding at the end. ONNX's own attribute keeps a last window that starts in
// the padding before opset 22, and runtimes disagree on what it counts.
Window window_of(const Call& call, const Value* x) {
  const int64_t spatial = x->rank() - 2;
  Window window;
  window.kernel = per_axis(call, "kernel_size", Ints(spatial, 0), 1);
  window.strides = per_axis(call, "stride", window.kernel, 1);
  window.dilations = per_axis(call, "dilation", Ints(spatial, 1), 1);
  window.begin = window.end = per_axis(call, "padding", Ints(spatial, 0), 0);
  if (!call.flag("ceil_mode", false)) return window;
  for (int64_t axis = 0; axis < spatial; ++axis) {
    const Expr& size = x->dim(2 + axis);
    const int64_t declared = window.end[axis];
    window.end[axis] = std::min(declared + window.strides[axis], window.span(axis)) - 1;
    const Expr reach = (window.count(axis, size) - 1) * window.strides[axis] + window.span(axis);
    if (const auto needed = (reach - size - declared).constant()) {
      window.end[axis] = std::max(*needed, declared);
    }
  }
  return window;
}

Datum with_indices_if(bool wanted, const Batch& batch, const Maxima& maxima) {
  if (!wanted) return batch.restore(maxima.values);
  return Values{batch.restore(maxima.values), batch.restore(maxima.indices)};
}

Datum lower_max_pool(Builder& b, const Call& call) {
  const Batch batch(b, call.tensor("self"), spatial_rank(call));
  const Maxima maxima = max_pool(b, batch.input(), window_of(call, batch.input()));
  return with_indices_if(is_named(call, "with_indices"), batch, maxima);
}

Value* average(Builder& b, const Call& call, Value* x) {
  Window window = window_of(call, x);
  if (call.has("divisor_override")) {
    const double divisor = call.real("divisor_override");
    if (divisor == 0) fail("divisor_override is 0");
    if (!is_float(x->dtype())) return divided(b, window_sums(b, x, window), divisor);
    return scaled(b, average_pool(b, x, window, true), element_count(window.kernel) / divisor);
  }
  const bool count_padding = call.flag("count_include_pad", true);
  if (!count_padding || window.begin == window.end) {
    return average_pool(b, x, window, count_padding);
  }
  // The declared padding counts, but not what `ceil_mode` adds to it.
  Window declared = window;
  declared.end = declared.begin;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    window.end[axis] -= window.begin[axis];
    window.begin[axis] = 0;
  }
  return average_pool(b, pad_for(b, x, declared), window, false);
}

Datum lower_avg_pool(Builder& b, const Call& call) {
  const Batch batch(b, call.tensor("self"), spatial_rank(call));
  return batch.restore(average(b, call, batch.input()));
}

// Output i of an adaptive pool covers [floor(i * in / out), ceil((i + 1) * in / out)).

// The axes on which those windows are evenly spaced and of one width, as a plain pool.
Window regular_window(const Value* x, const Shape& sizes) {
  const Ints ones(sizes.size(), 1);
  const Ints zeros(sizes.size(), 0);
  Window window = {ones, ones, ones, zeros, zeros};
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const Expr& size = x->shape()[2 + axis];
    const auto ratio = sym::exact_div(size, sizes[axis]);
    if (ratio && ratio->constant() > 0) {
      window.kernel[axis] = window.strides[axis] = *ratio->constant();
      continue;
    }
    const auto in = size.constant();
    const auto out = sizes[axis].constant();
    // With a remainder of 1, each window shares one element with the next.
    if (in && out > 1 && *in > *out && *in % *out == 1) {
      window.strides[axis] = *in / *out;
      window.kernel[axis] = window.strides[axis] + 1;
    }
  }
  return window;
}

struct Windows {
  /// [taps, out]. A short window repeats its last position.
  Value* positions;
  /// Of the same shape: false for those repeats.
  Value* counted;
  Value* widths;
};

Windows adaptive_windows(Builder& b, const Expr& in, const Expr& out) {
  Value* offsets = mul(b, iota(b, out), b.integer(in));
  Value* starts = div(b, offsets, b.integer(out));
  Value* lasts = div(b, add(b, offsets, b.integer(in - 1)), b.integer(out));
  const Expr widest = min(ceil_div(in, out) + 1, in);
  Value* taps = add(b, unsqueeze(b, iota(b, widest), {1}), starts);
  Value* counted = less_equal(b, taps, lasts);
  return {where(b, counted, taps, lasts), counted, shifted(b, sub(b, lasts, starts), 1)};
}

Value* adaptive_average(Builder& b, Value* x, int64_t axis, const Expr& size) {
  if (size == 1) return reduce(b, Op::ReduceMean, x, {axis}, true);
  const Windows windows = adaptive_windows(b, x->dim(axis), size);
  const DType dtype = x->dtype();
  const int64_t later = x->rank() - axis - 1;
  Value* counted = unsqueeze(b, windows.counted, emit::axes_from(2, 2 + later));
  Value* widths = unsqueeze(b, cast(b, windows.widths, dtype), emit::axes_from(1, 1 + later));
  Value* taps = where(b, counted, gather(b, x, axis, windows.positions), b.scalar(0, dtype));
  return div(b, reduce(b, Op::ReduceSum, taps, {axis}, false), widths);
}

Shape output_sizes(const Call& call) {
  Shape sizes = sizes_per_axis(call, "output_size", spatial_rank(call));
  if (sizes.empty()) fail("output_size is empty");
  if (std::count(sizes.begin(), sizes.end(), Expr(0)) > 0) {
    unsupported("ONNX's pools cannot give an output of size 0");
  }
  return sizes;
}

bool is_global(const Shape& sizes) { return sizes == Shape(sizes.size(), 1); }

Datum lower_adaptive_avg_pool(Builder& b, const Call& call) {
  const Shape sizes = output_sizes(call);
  const Batch batch(b, call.tensor("self"), std::ssize(sizes));
  Value* x = batch.input();
  const DType dtype = x->dtype();
  if (is_global(sizes) && b.supports(Op::GlobalAveragePool, dtype)) {
    return batch.restore(b.op(Op::GlobalAveragePool, {x}));
  }
  const Window window = regular_window(x, sizes);
  if (!is_global(sizes) && element_count(window.kernel) > 1) x = average_pool(b, x, window, false);
  for (int64_t axis = 2; axis < x->rank(); ++axis) {
    if (x->dim(axis) == sizes[axis - 2]) continue;
    x = adaptive_average(b, to_working_type(b, x), axis, sizes[axis - 2]);
  }
  return batch.restore(cast(b, x, dtype));
}

Datum lower_adaptive_max_pool(Builder& b, const Call& call) {
  const Shape sizes = output_sizes(call);
  const int64_t spatial = std::ssize(sizes);
  const Batch batch(b, call.tensor("self"), spatial);
  Value* x = batch.input();
  const Window window = regular_window(x, sizes);
  bool regular = true;
  for (int64_t axis = 0; axis < spatial; ++axis) {
    regular = regular && window.count(axis, x->dim(2 + axis)) == sizes[axis];
  }
  Maxima maxima = regular ? max_pool(b, x, window) : Maxima::of(b, x, spatial);
  for (int64_t axis = -spatial; axis < 0 && !regular; ++axis) {
    const Expr& size = sizes[spatial + axis];
    if (x->dim(axis) == size) continue;
    maxima = maxima.pooled(b, axis, adaptive_windows(b, x->dim(axis), size).positions);
  }
  if (is_global(sizes) && b.supports(Op::GlobalMaxPool, x->dtype())) {
    maxima.values = b.op(Op::GlobalMaxPool, {x});
  }
  return with_indices_if(true, batch, maxima);
}

// Each plane has windows of its own, placed by its random samples.
Datum lower_fractional_max_pool(Builder& b, const Call& call) {
  const Shape sizes = output_sizes(call);
  const int64_t spatial = std::ssize(sizes);
  const Ints kernel = per_axis(call, "kernel_size", Ints(spatial, 0), 1);
  const Batch batch(b, call.tensor("self"), spatial);
  const Array x(b, batch.input());
  const Array samples = Array(b, call.tensor("random_samples")).slice(0, 0, x.dim(0));

  // The positions in the flattened plane: [N, C, taps, windows].
  Array positions = full(b, {1, 1, 1, 1}, 0, DType::Int64);
  for (int64_t axis = 0; axis < spatial; ++axis) {
    const Expr last = x.dim(2 + axis) - kernel[axis];
    const Array sample = samples.select(2, spatial == 2 ? 1 - axis : axis).unsqueeze({2, 3});
    const Array pace = sample.like(last) / max(sizes[axis] - 1, 1);
    const Array index = x.with(iota(b, sizes[axis]));
    const Array first = (sample * pace).to(DType::Int64);
    const Array starts = ((index.to(sample.dtype()) + sample) * pace).to(DType::Int64) - first;
    const Array taps = x.with(iota(b, kernel[axis])).unsqueeze({1});
    const Array along = (where(index < sizes[axis] - 1, starts, last) + taps).unsqueeze({2, 4});
    const Shape shape = {x.dim(0), x.dim(1), positions.dim(2) * kernel[axis],
                         positions.dim(3) * sizes[axis]};
    positions = (positions.unsqueeze({3, 5}) * x.dim(2 + axis) + along).reshape(shape);
  }
  const Array planes =
      x.reshape({x.dim(0), x.dim(1), sym::product(std::span(x.shape()).subspan(2))});
  const Shape flat = {x.dim(0), x.dim(1), positions.dim(2) * positions.dim(3)};
  const Array windows = gather_elements(planes, 2, positions.reshape(flat));
  const Maxima maxima =
      Maxima{windows.reshape(positions.shape()).value(), positions.value()}.over(b, -2);
  Shape result = sizes;
  result.insert(result.begin(), {x.dim(0), x.dim(1)});
  return with_indices_if(true, batch,
                         {reshape(b, maxima.values, result), reshape(b, maxima.indices, result)});
}

}  // namespace

void register_pools(Registry& registry) {
  registry.add(
      {"aten.max_pool1d", "aten.max_pool2d", "aten.max_pool3d", "aten.max_pool1d_with_indices",
       "aten.max_pool2d_with_indices", "aten.max_pool3d_with_indices"},
      lower_max_pool);
  registry.add({"aten.avg_pool1d", "aten.avg_pool2d", "aten.avg_pool3d"}, lower_avg_pool);
  registry.add({"aten.adaptive_avg_pool1d", "aten.adaptive_avg_pool2d", "aten.adaptive_avg_pool3d",
                "aten._adaptive_avg_pool2d", "aten._adaptive_avg_pool3d"},
               lower_adaptive_avg_pool);
  registry.add({"aten.adaptive_max_pool1d", "aten.adaptive_max_pool2d", "aten.adaptive_max_pool3d"},
               lower_adaptive_max_pool);
  registry.add({"aten.fractional_max_pool2d", "aten.fractional_max_pool3d"},
               lower_fractional_max_pool);
}

}  // namespace onnxsmith::aten
