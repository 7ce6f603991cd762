// An operator of another rank, between Reshapes. Those of neighbours cancel.
#include <algorithm>

#include "base/error.h"
#include "emit/layout.h"
#include "ops/arguments.h"
#include "ops/schema.h"
#include "opt/layout/broadcasts.h"
#include "opt/layout/pads.h"
#include "opt/targets/flaw.h"
#include "opt/targets/recipe.h"

namespace onnxsmith::opt::targets {
namespace {

using layout::with_rank;

Shape with_size(Shape shape, int64_t axis, const Expr& size) {
  shape.at(axis) = size;
  return shape;
}

Array view_around(const Array& x, int64_t axis) { return x.reshape(around(x.shape(), axis)); }

/// Applies an operation that works on axis 1 of three to an axis of `x`.
template <typename Operation>
Array along(const Array& x, int64_t axis, const Operation& operation) {
  const Array result = operation(view_around(x, axis));
  return result.reshape(with_size(x.shape(), axis, result.dim(1)));
}

Values in_result_shapes(const Draft& d, Values results) {
  for (size_t i = 0; i < results.size(); ++i) {
    if (d.node.output(i) != nullptr)
      results[i] = emit::reshape(d.b, results[i], d.node.output(i)->shape());
  }
  return results;
}

Array expand_by_axis(Array x, const Shape& shape) {
  const Shape from = with_rank(x.shape(), std::ssize(shape));
  Shape now = from;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (from[axis] == shape[axis]) continue;
    const Shape view = around(now, axis);
    x = x.reshape(view).expand(with_size(view, 1, shape[axis]));
    now[axis] = shape[axis];
  }
  return x.reshape(shape);
}

/// Merges the neighbouring axes along which the same operands broadcast.
std::vector<Shape> merge_alike(const std::vector<Shape>& operands, const Shape& result) {
  std::vector<Shape> merged(operands.size());
  std::vector<bool> previous;
  for (size_t axis = 0; axis < result.size(); ++axis) {
    if (result[axis] == 1) continue;
    std::vector<bool> repeats;
    for (const Shape& shape : operands) {
      repeats.push_back(shape[axis] == 1);
      if (!repeats.back() && shape[axis] != result[axis]) unsupported("it may broadcast or not");
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      if (repeats != previous) merged[i].emplace_back(1);
      merged[i].back() = merged[i].back() * operands[i][axis];
    }
    previous = repeats;
  }
  return merged;
}

/// For operands that broadcast in all but their last `kept` axes.
Written lower_broadcast(const Draft& d, int64_t kept) {
  const Shape result(d.result_shape().begin(), d.result_shape().end() - kept);
  Values inputs = d.node.inputs();
  std::vector<size_t> shaped;
  std::vector<Shape> leading;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!d.has(i) || d.input(i).rank() == kept) continue;
    if (d.input(i).rank() < kept || d.input(i).rank() > d.node.output()->rank()) return {};
    const Shape& shape = d.input(i).shape();
    shaped.push_back(i);
    leading.push_back(with_rank({shape.begin(), shape.end() - kept}, std::ssize(result)));
  }
  if (shaped.empty()) return {};
  const std::vector<Shape> merged = merge_alike(leading, result);
  const bool expands = std::ssize(merged[0]) + kept > highest_rank(d.table, d.node);
  for (size_t k = 0; k < shaped.size(); ++k) {
    const Array x = d.input(shaped[k]);
    const auto with_last_axes = [&](Shape shape) {
      shape.insert(shape.end(), x.shape().end() - kept, x.shape().end());
      return shape;
    };
    const Array lower = expands ? expand_by_axis(x, with_last_axes(result))
                                      .reshape(with_last_axes({sym::product(result)}))
                                : x.reshape(with_last_axes(merged[k]));
    inputs[shaped[k]] = lower.value();
  }
  return in_result_shapes(d, d.b.copy(d.node, inputs));
}

/// Axes that stay neighbours move as one. If they are still too many, one moves at a time.
Written lower_transpose(const Draft& d) {
  Array x = d.input();
  Ints order = ops::permutation(d.node).value_or(Ints());
  if (order.empty()) return {};
  Shape sizes = x.shape();
  for (int64_t axis = x.rank() - 1; axis >= 0; --axis) {
    const auto place = std::ranges::find(order, axis);
    const bool follows = place != order.begin() && place[-1] == axis - 1;
    if (!follows && sizes[axis] != 1) continue;
    if (follows) sizes[axis - 1] = sizes[axis - 1] * sizes[axis];
    sizes.erase(sizes.begin() + axis);
    order.erase(place);
    for (int64_t& other : order) other -= other > axis ? 1 : 0;
  }
  if (std::ssize(sizes) <= highest_rank(d.table, d.node))
    return x.reshape(sizes).transpose(order).reshape(d.result_shape());

  Ints now = ops::all_axes(std::ssize(order));
  for (int64_t to = 0; to < std::ssize(order); ++to) {
    const int64_t from = std::ranges::find(now, order[to]) - now.begin();
    if (from == to) continue;
    const auto block = [&](int64_t first, int64_t end) {
      return sym::product(std::span(sizes).subspan(first, end - first));
    };
    x = x.reshape({block(0, to), block(to, from), sizes[from], block(from + 1, std::ssize(sizes))})
            .swap_axes(1, 2);
    std::rotate(now.begin() + to, now.begin() + from, now.begin() + from + 1);
    std::rotate(sizes.begin() + to, sizes.begin() + from, sizes.begin() + from + 1);
  }
  return x.reshape(d.result_shape());
}

/// For an operator with the attribute "axis", whose first `count` inputs have that axis.
Written lower_one_axis(const Draft& d, int64_t axis, size_t count = 1) {
  Values inputs = d.node.inputs();
  for (size_t i = 0; i < count; ++i) inputs[i] = view_around(d.input(i), axis).value();
  ir::Attributes attributes = d.node.attributes;
  attributes.set("axis", int64_t{1});
  if (d.node.is(Op::Gather)) inputs[1] = d.input(1).flatten().value();
  return in_result_shapes(d, d.again(inputs, attributes));
}

Written lower_slice(const Draft& d) {
  const auto ranges = ops::slice_ranges(d.node);
  if (!ranges) return {};
  Array x = d.input();
  for (const ops::SliceRange& range : *ranges) {
    x = along(x, range.axis,
              [&](const Array& view) { return view.slice(1, range.start, range.end, range.step); });
  }
  return x;
}

Written lower_pad(const Draft& d) {
  const auto pad = ops::as_pad(d.node);
  if (!pad || !pad->value) return {};
  Array x = d.input();
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    ops::Pad part = *pad;
    part.begin = {0, pad->begin[axis], 0};
    part.end = {0, pad->end[axis], 0};
    x = along(x, axis, [&](const Array& view) {
      return view.with(layout::pad_like(d.b, d.node, part, view.value()));
    });
  }
  return x;
}

Written lower_tile(const Draft& d) {
  const auto repeats = ops::known_elements(d.node.input(1));
  if (!repeats) return {};
  Array x = d.input();
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    x = along(x, axis, [&](const Array& view) {
      return view.with(emit::tile(d.b, view.value(), {1, repeats->at(axis), 1}));
    });
  }
  return x;
}

/// For the reductions that may be done in steps.
Written lower_reduce(const Draft& d) {
  const auto reduce = ops::as_reduce(d.node);
  if (!reduce) return {};
  Array x = d.input();
  for (const int64_t axis : reduce->axes)
    x = along(x, axis, [&](const Array& view) { return view.reduce(d.node.op(), {1}, true); });
  return x.reshape(d.result_shape());
}

Written lower_layer_norm(const Draft& d) {
  const auto flat = [&](size_t index) {
    return d.has(index) ? d.input(index).flatten().value() : nullptr;
  };
  const Shape view = around(d.input().shape(), d.axis(-1));
  const Array rows = d.input().reshape({view[0], view[1] * view[2]});
  for (size_t i = 1; i < d.node.inputs().size(); ++i) {
    if (!d.has(i)) continue;
    // A parameter may also vary from row to row, whatever its number of elements.
    const Shape own = around(with_rank(d.input(i).shape(), d.input().rank()), d.axis(-1));
    if (own[0] != 1 || own[1] * own[2] != rows.dim(1)) return {};
  }
  ir::Attributes attributes = d.node.attributes;
  attributes.set("axis", int64_t{1});
  return in_result_shapes(d, d.again({rows.value(), flat(1), flat(2)}, attributes));
}

/// For operators that treat all positions of a channel alike.
Written as_images(const Draft& d) {
  const Array x = d.input();
  if (x.rank() < 2 || x.rank() == 4) return {};
  const Shape view = around(x.shape(), 1);
  return in_result_shapes(d, d.with_input(0, x.reshape({view[0], view[1], 1, view[2]})));
}

/// A window of one axis slides along the rows of an image of height 1.
Written raise_window(const Draft& d) {
  if (d.input().rank() != 3) return {};
  ir::Attributes attributes = d.node.attributes;
  for (ir::Attribute& attribute : attributes) {
    Ints* list = std::get_if<Ints>(&attribute.value);
    if (list == nullptr || list->empty()) continue;
    if (attribute.name == "pads") list->insert(list->end() - 1, 0);
    list->insert(list->begin(), attribute.name.find("pad") != std::string::npos ? 0 : 1);
  }
  const auto raised = [&](size_t index) {
    const Array x = d.input(index);
    return x.reshape({x.dim(0), x.dim(1), 1, x.dim(2)}).value();
  };
  Values inputs = d.node.inputs();
  inputs[0] = raised(0);
  if (d.has(1)) inputs[1] = raised(1);
  return in_result_shapes(d, d.again(inputs, attributes));
}

Written raise_operands(const Draft& d) {
  const bool multiplies = d.node.is(Op::MatMul);
  const int64_t rank = d.table.find(d.node.op())->ranks.min;
  Values inputs = d.node.inputs();
  for (size_t i = 0; i < (d.node.is(Op::Clip) ? 1 : inputs.size()); ++i) {
    Shape shape = d.input(i).shape();
    if (multiplies && i == 1 && shape.size() == 1) shape.emplace_back(1);
    inputs[i] = d.input(i).reshape(with_rank(shape, rank)).value();
  }
  return inputs != d.node.inputs() ? in_result_shapes(d, d.b.copy(d.node, inputs)) : Values();
}

Written split_heads(const Draft& d) {
  if (d.input().rank() != 3) return {};
  Values inputs = d.node.inputs();
  for (size_t i = 0; i < 3; ++i) {
    const Array x = d.input(i);
    const int64_t heads = d.integer(i == 0 ? "q_num_heads" : "kv_num_heads", 1);
    inputs[i] =
        x.reshape({x.dim(0), x.dim(1), heads, floor_div(x.dim(2), heads)}).swap_axes(1, 2).value();
  }
  ir::Attributes attributes = d.node.attributes;
  for (const std::string_view name : {"q_num_heads", "kv_num_heads"}) attributes.erase(name);
  Values results = d.again(inputs, attributes);
  results[0] = Array(d.b, results[0]).swap_axes(1, 2).value();
  return in_result_shapes(d, results);
}

Written skip_reshapes(const Draft& d) {
  Value* source = d.node.input(0);
  while (const Node* earlier = source->producer(Op::Reshape)) source = earlier->input(0);
  if (source == d.node.input(0) || d.node.output()->rank() > d.table.max_rank) return {};
  return emit::reshape(d.b, source, d.result_shape());
}

}  // namespace

Shape around(const Shape& shape, int64_t axis) {
  const std::span sizes(shape);
  return {sym::product(sizes.first(axis)), shape.at(axis), sym::product(sizes.subspan(axis + 1))};
}

Written lower_rank(const Draft& d) {
  using enum Op;
  if (ops::is_pointwise(d.node.op())) return lower_broadcast(d, 0);
  switch (d.node.op()) {
    case Reshape:
      return skip_reshapes(d);
    case MatMul:
      return d.node.output()->rank() > 2 ? lower_broadcast(d, 2) : Written();
    case Transpose:
      return lower_transpose(d);
    case Expand:
      return expand_by_axis(d.input(), d.result_shape());
    case Concat:
      return lower_one_axis(d, d.axis(0), d.node.inputs().size());
    case ArgMax:
    case ArgMin:
    case Gather:
    case Split:
      return lower_one_axis(d, d.axis(0));
    case TopK:
      return lower_one_axis(d, d.axis(-1));
    case LogSoftmax:
    case Softmax: {
      const auto axis = ops::softmax_axis(d.node);
      return axis ? lower_one_axis(d, *axis) : Written();
    }
    case Slice:
      return lower_slice(d);
    case Pad:
      return lower_pad(d);
    case Tile:
      return lower_tile(d);
    case ReduceMax:
    case ReduceMean:
    case ReduceMin:
    case ReduceProd:
    case ReduceSum:
      return lower_reduce(d);
    case LayerNormalization:
      return lower_layer_norm(d);
    default:
      return {};
  }
}

Written raise_rank(const Draft& d) {
  using enum Op;
  if (ops::is_pointwise(d.node.op()) || d.node.is(MatMul)) return raise_operands(d);
  switch (d.node.op()) {
    case AveragePool:
    case Conv:
    case ConvTranspose:
    case LpPool:
    case MaxPool:
      return raise_window(d);
    case BatchNormalization:
    case GlobalAveragePool:
    case GlobalMaxPool:
    case GroupNormalization:
    case InstanceNormalization:
      return as_images(d);
    case Attention:
      return split_heads(d);
    default:
      return {};
  }
}

}  // namespace onnxsmith::opt::targets
