// Convolutions and pools, with other attributes or as other operators.
#include "emit/windows.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "emit/layout.h"
#include "emit/sampling.h"
#include "opt/targets/recipe.h"

namespace onnxsmith::opt::targets {
namespace {

using emit::Window;

bool is_pool(const Node& node) {
  return node.is(Op::AveragePool) || node.is(Op::MaxPool) || node.is(Op::LpPool);
}

bool has_pads(const Window& window) {
  return window.begin != Ints(window.rank(), 0) || window.end != Ints(window.rank(), 0);
}

Window without_pads(Window window) {
  window.begin = window.end = Ints(window.rank(), 0);
  return window;
}

/// What "auto_pad" or "output_shape" asks for, at both ends of an axis together.
int64_t implied_padding(const Draft& d, const Window& window, size_t axis) {
  const Expr& in = d.input().dim(static_cast<int64_t>(axis) + 2);
  const int64_t stride = window.strides[axis];
  Expr total = max((ceil_div(in, stride) - 1) * stride + window.span(axis) - in, 0);
  if (d.node.is(Op::ConvTranspose)) {
    const Ints extra = d.node.attributes.integers("output_padding", Ints(window.rank(), 0));
    total = (in - 1) * stride + extra.at(axis) + window.span(axis) - d.result_shape().at(axis + 2);
  }
  if (total.constant().value_or(-1) < 0) unsupported("its padding depends on a dynamic size");
  return *total.constant();
}

Window read_window(const Draft& d, Ints kernel, size_t rank) {
  const ir::Attributes& attributes = d.node.attributes;
  const Ints pads = attributes.integers("pads", Ints(2 * rank, 0));
  Window window = {.kernel = std::move(kernel),
                   .strides = attributes.integers("strides", Ints(rank, 1)),
                   .dilations = attributes.integers("dilations", Ints(rank, 1))};
  if (window.kernel.size() != rank || window.strides.size() != rank ||
      window.dilations.size() != rank || pads.size() != 2 * rank ||
      std::ranges::any_of(window.strides, [](int64_t stride) { return stride < 1; }))
    fail("its attributes do not fit each other");
  window.begin.assign(pads.begin(), pads.begin() + std::ssize(window.kernel));
  window.end.assign(pads.begin() + std::ssize(window.kernel), pads.end());
  const std::string mode = attributes.text("auto_pad", "NOTSET");
  if (!mode.starts_with("SAME") && !attributes.has("output_shape")) return window;
  for (size_t axis = 0; axis < rank; ++axis) {
    const int64_t total = implied_padding(d, window, axis);
    window.begin[axis] = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
    window.end[axis] = total - window.begin[axis];
  }
  return window;
}

Window window_of(const Draft& d) {
  if (d.input().rank() < 3) fail("it has no spatial axis");
  Ints kernel = d.node.attributes.integers("kernel_shape");
  if (kernel.empty() && !is_pool(d.node) && d.input(1).rank() > 2)
    kernel = sym::constants(std::span(d.input(1).shape()).subspan(2)).value_or(Ints());
  return read_window(d, kernel, d.input().rank() - 2);
}

/// The node's attributes, with another window.
ir::Attributes attributes_for(const Draft& d, const Window& window) {
  ir::Attributes attributes = d.node.attributes;
  for (const std::string_view name : {"auto_pad", "output_shape"}) attributes.erase(name);
  for (const ir::Attribute& attribute : emit::window_attributes(window, !is_pool(d.node)))
    attributes.set(attribute.name, attribute.value);
  return attributes;
}

/// How much more padding at the end makes rounding down give the windows that rounding up does.
/// None of them begins in the padding.
Ints overhang(const Draft& d, const Window& window) {
  Ints extra(window.rank(), 0);
  for (size_t axis = 0; d.integer("ceil_mode", 0) != 0 && axis < window.rank(); ++axis) {
    const Expr& in = d.input().dim(static_cast<int64_t>(axis) + 2);
    const int64_t most =
        std::min(window.strides[axis] - 1, window.span(axis) - 1 - window.end[axis]);
    Window longer = window;
    longer.end[axis] += most;
    const Expr reach = (longer.count(axis, in) - 1) * window.strides[axis] + window.span(axis);
    const Expr least = reach - in - window.begin[axis] - window.end[axis];
    extra[axis] = std::max<int64_t>(least.constant().value_or(most), 0);
  }
  return extra;
}

Window with_overhang(const Draft& d, Window window) {
  const Ints extra = overhang(d, window);
  for (size_t axis = 0; axis < extra.size(); ++axis) window.end[axis] += extra[axis];
  return window;
}

Array padded(const Draft& d, const Array& x, const Window& window) {
  if (!d.node.is(Op::MaxPool)) return x.with(emit::pad_for(d.b, x.value(), window));
  const double least =
      is_float(x.dtype()) ? -std::numeric_limits<double>::infinity() : lowest(x.dtype());
  return x.with(emit::pad_for(d.b, x.value(), window, x.like(least).value()));
}

/// The same pool without "ceil_mode" and "count_include_pad".
Written plain_pool(const Draft& d) {
  Array x = d.input();
  const Window given = window_of(d);
  Window window = with_overhang(d, given);
  if (d.integer("count_include_pad", 0) != 0) {
    x = padded(d, x, given);
    window = without_pads(given);
    window.end = overhang(d, given);
  }
  ir::Attributes attributes = attributes_for(d, window);
  for (const std::string_view name : {"ceil_mode", "count_include_pad"}) attributes.erase(name);
  return d.again({x.value()}, attributes);
}

/// Combines one strided slice for each tap of the window, an axis at a time. `x` is padded.
Array combine_taps(Op op, Array x, const Window& window) {
  for (size_t i = 0; i < window.rank(); ++i) {
    const auto axis = static_cast<int64_t>(i) + 2;
    const auto tap = [&](int64_t index) {
      const int64_t start = index * window.dilations[i];
      const int64_t rest = window.span(i) - 1 - start;
      return x.slice(axis, start, rest > 0 ? -rest : emit::kToEnd, window.strides[i]);
    };
    Array total = tap(0);
    for (int64_t index = 1; index < window.kernel[i]; ++index)
      total = Array::binary(op, total, tap(index));
    x = total;
  }
  return x;
}

Written pool_by_slices(const Draft& d) {
  constexpr int64_t kLongestKernel = 32;
  const Window given = window_of(d);
  if (std::ranges::max(given.kernel) > kLongestKernel) return {};
  const Window window = with_overhang(d, given);
  const Array x = padded(d, d.input(), window);
  if (d.node.is(Op::MaxPool)) return combine_taps(Op::Max, x, window);

  const Array sums = combine_taps(Op::Add, x, window);
  Window uncounted = window;
  Shape plane = d.input().shape();
  plane[0] = plane[1] = 1;
  if (d.integer("count_include_pad", 0) != 0) {
    uncounted = without_pads(window);
    uncounted.end = overhang(d, given);
    for (size_t i = 0; i < given.rank(); ++i)
      plane[i + 2] = plane[i + 2] + given.begin[i] + given.end[i];
  }
  if (!has_pads(uncounted)) return sums * (1.0 / static_cast<double>(element_count(window.kernel)));
  return sums /
         combine_taps(Op::Add, padded(d, emit::full(d.b, plane, 1, x.dtype()), uncounted), window);
}

/// A convolution with the mirrored filters, of the input with zeros between its elements.
Written transposed_by_conv(const Draft& d) {
  const Window window = window_of(d);
  const int64_t groups = d.integer("group", 1);
  const Ints extra = d.node.attributes.integers("output_padding", Ints(window.rank(), 0));
  Array x = d.input();
  Array filters = d.input(1);
  Shape begin(x.rank(), 0);
  Shape end = begin;
  for (size_t i = 0; i < window.rank(); ++i) {
    const auto axis = static_cast<int64_t>(i) + 2;
    const int64_t gap = window.strides[i] - 1;
    Shape spread = x.shape();
    spread[axis] = spread[axis] * window.strides[i];
    const Shape view = around(x.shape(), axis);
    const Array rows = x.reshape({view[0] * view[1], 1, view[2]});
    if (gap > 0) x = x.with(emit::pad(d.b, rows.value(), {0, 0, 0}, {0, gap, 0})).reshape(spread);
    filters = filters.flip(axis);
    begin[axis] = window.span(i) - 1 - window.begin[i];
    end[axis] = window.span(i) - 1 - window.end[i] + extra.at(i) - gap;
  }
  Shape turned = filters.shape();
  turned[0] = filters.dim(1) * groups;
  turned[1] = floor_div(filters.dim(0), groups);
  filters = filters.reshape({groups, turned[1], filters.dim(1), element_count(window.kernel)})
                .swap_axes(1, 2)
                .reshape(turned);
  Window dense = without_pads(window);
  dense.strides.assign(window.rank(), 1);
  return emit::conv(d.b, emit::pad(d.b, x.value(), begin, end), filters.value(), d.node.input(2),
                    dense, groups);
}

Written deform_by_sampling(const Draft& outer) {
  constexpr int kLastOpsetWithout = 18;
  return write_in_opset(outer, kLastOpsetWithout, [](const Draft& d) -> Values {
    const emit::Deformation deformation = {d.input(2), d.node.input(4),
                                           d.integer("offset_group", 1)};
    return {emit::deform_conv(d.input(0), d.input(1), d.node.input(3), deformation, window_of(d),
                              d.integer("group", 1))
                .value()};
  });
}

Written fold_by_conv(const Draft& outer) {
  constexpr int kLastOpsetWithout = 17;
  return write_in_opset(outer, kLastOpsetWithout, [](const Draft& d) -> Values {
    const auto kernel = ops::constant_ints(d.node.input(2));
    if (!kernel) unsupported("its blocks must be constant");
    const Shape sizes(d.result_shape().begin() + 2, d.result_shape().end());
    return {emit::fold(d.b, d.node.input(0), sizes, read_window(d, *kernel, sizes.size()))};
  });
}

}  // namespace

Written spell_out_window(const Draft& d) {
  return d.again(d.node.inputs(), attributes_for(d, window_of(d)));
}

Written pad_before_window(const Draft& d) {
  const Window window = window_of(d);
  const ir::Attributes attributes = attributes_for(d, without_pads(window));
  Values inputs = d.node.inputs();
  if (d.node.is(Op::ConvTranspose)) {
    Array y(d.b, d.again(inputs, attributes)[0]);
    for (size_t i = 0; i < window.rank(); ++i) {
      y = y.slice(static_cast<int64_t>(i) + 2, window.begin[i],
                  window.end[i] > 0 ? -window.end[i] : emit::kToEnd);
    }
    return y;
  }
  const bool skips_padding = d.node.is(Op::AveragePool) && d.integer("count_include_pad", 0) == 0;
  if ((skips_padding && has_pads(window)) || d.integer("ceil_mode", 0) != 0 ||
      d.node.outputs().size() > 1)
    return {};
  inputs[0] = padded(d, d.input(), window).value();
  return d.again(inputs, attributes);
}

void add_window_recipes(Recipes& all) {
  using enum Op;
  all.add({Conv, ConvTranspose}, {spell_out_window, pad_before_window});
  all.add({AveragePool, MaxPool}, {plain_pool, pad_before_window, pool_by_slices});
  all.add({ConvTranspose}, {transposed_by_conv});
  all.add({DeformConv}, {deform_by_sampling});
  all.add({Col2Im}, {fold_by_conv});
}

}  // namespace onnxsmith::opt::targets
