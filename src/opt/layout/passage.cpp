#include "opt/layout/passage.h"

#include <algorithm>

#include "emit/arithmetic.h"
#include "ops/arguments.h"
#include "opt/layout/broadcasts.h"
#include "opt/layout/pads.h"
#include "opt/layout/pieces.h"

namespace onnxsmith::opt::layout {
namespace {

using MaybePassage = std::optional<Passage>;

/// The same node, on other inputs.
auto as_it_is(const Node& node) {
  return [&node](Builder& b, const Values& inputs) { return b.copy(node, inputs); };
}

/// The same node along another axis.
auto along(const Node& node, int64_t axis) {
  return [&node, axis](Builder& b, const Values& inputs) {
    ir::Attributes attributes = node.attributes;
    attributes.set("axis", axis);
    return b.op(node.op(), inputs, attributes, node.outputs().size());
  };
}

MaybePassage through_concat_or_split(const Node& node, const Relation& relation) {
  const auto axis = relation.twin_axis(axis_of(node));
  if (!axis) return std::nullopt;
  return Passage{.data_inputs = node.is(Op::Concat) ? node.inputs().size() : 1,
                 .result = relation,
                 .build = along(node, *axis)};
}

MaybePassage through_slice(const Node& node, const Relation& relation) {
  auto ranges = cutting_ranges(node);
  if (!ranges) return std::nullopt;
  for (ops::SliceRange& range : *ranges) {
    const auto axis = relation.twin_axis(range.axis);
    if (!axis) return std::nullopt;
    range.axis = *axis;
  }
  return Passage{.result = relation, .build = [cuts = *ranges](Builder& b, const Values& inputs) {
                   return Values{emit::slice(b, inputs[0], cuts)};
                 }};
}

MaybePassage through_pad(const Node& node, const Relation& relation) {
  const auto pad = ops::as_pad(node);
  if (!pad) return std::nullopt;
  ops::Pad twin = *pad;
  twin.begin = twin.end = Shape(relation.twin_rank(), 0);
  for (int64_t axis = 0; axis < relation.rank(); ++axis) {
    if (pad->begin[axis] == 0 && pad->end[axis] == 0) continue;
    const auto twin_axis = relation.twin_axis(axis);
    if (!twin_axis) return std::nullopt;
    twin.begin[*twin_axis] = pad->begin[axis];
    twin.end[*twin_axis] = pad->end[axis];
  }
  return Passage{.result = relation, .build = [&node, twin](Builder& b, const Values& inputs) {
                   return Values{pad_like(b, node, twin, inputs[0])};
                 }};
}

MaybePassage through_gather(const Node& node, const Relation& relation) {
  const auto axis = relation.twin_axis(axis_of(node));
  if (!axis || !has_shape(node.input(1)) || node.input(1)->rank() > 1) return std::nullopt;
  return Passage{
      .result = node.input(1)->rank() == 0 ? relation.without({axis_of(node)}) : relation,
      .build = along(node, *axis)};
}

MaybePassage through_softmax(const Node& node, const Relation& relation) {
  constexpr int kFirstWithAnyAxis = 13;
  const auto axis = ops::softmax_axis(node);
  const auto twin = axis ? relation.twin_axis(*axis) : std::nullopt;
  if (!twin) return std::nullopt;
  if (node.opset() < kFirstWithAnyAxis && *twin != relation.twin_rank() - 1) return std::nullopt;
  return Passage{.result = relation, .build = along(node, *twin)};
}

MaybePassage through_reduce(const Node& node, const ops::Reduce& reduce, const Relation& relation) {
  auto axes = relation.twin_axes(reduce.axes);
  if (!axes || axes->empty()) return std::nullopt;
  // Statistics over the last axes are a norm, which is recognized and runs fast only there.
  const int64_t count = std::ssize(*axes);
  const bool was_last = reduce.axes.front() == relation.rank() - count;
  const bool is_last =
      *std::min_element(axes->begin(), axes->end()) == relation.twin_rank() - count;
  if (reduce.keep_dims && was_last && !is_last) return std::nullopt;
  const Relation result = reduce.keep_dims ? relation : relation.without(reduce.axes);
  // Runtimes look for axes that count from the end when they fuse a norm.
  const Ints written = *ops::constant_argument(node, "axes", 1);
  if (was_last && is_last && !written.empty() &&
      *std::max_element(written.begin(), written.end()) < 0) {
    return Passage{.result = result, .build = as_it_is(node)};
  }
  return Passage{.result = result,
                 .build = [op = node.op(), twins = *axes, keep = reduce.keep_dims](
                              Builder& b, const Values& inputs) {
                   return Values{emit::reduce(b, op, inputs[0], twins, keep)};
                 }};
}

MaybePassage through_norm(const Node& node, const Relation& relation) {
  const int64_t rank = relation.rank();
  const int64_t count = rank - ops::normalize_axis(node.attributes.integer("axis", -1), rank);
  const auto spans_more = [&](const Value* x) {
    return x != nullptr && (!x->has_shape() || x->rank() > count);
  };
  if (node.outputs().size() != 1 || !relation.keeps_last(count) ||
      std::any_of(node.inputs().begin() + 1, node.inputs().end(), spans_more)) {
    return std::nullopt;
  }
  return Passage{.result = relation, .build = along(node, -count)};
}

MaybePassage through_matmul(const Node& node, const Relation& relation) {
  if (!has_shape(node.input(1)) || node.input(1)->rank() != 2 || !relation.keeps_last(1) ||
      std::min(relation.rank(), relation.twin_rank()) < 2) {
    return std::nullopt;
  }
  return Passage{.result = relation, .build = as_it_is(node)};
}

}  // namespace

std::optional<Passage> passage_through(const Node& node, const Relation& relation) {
  if (!is_shaped(node) || !std::all_of(node.outputs().begin(), node.outputs().end(), has_shape)) {
    return std::nullopt;
  }
  if (is_elementwise(node)) {
    if (node.output()->rank() != relation.rank()) return std::nullopt;
    return Passage{node.is(Op::Clip) ? 1 : node.inputs().size(), true, relation, as_it_is(node)};
  }
  if (node.input(0)->rank() != relation.rank()) return std::nullopt;
  switch (node.op()) {
    case Op::Concat:
    case Op::Split:
      return through_concat_or_split(node, relation);
    case Op::Slice:
      return through_slice(node, relation);
    case Op::Pad:
      return through_pad(node, relation);
    case Op::Gather:
      return through_gather(node, relation);
    case Op::Softmax:
    case Op::LogSoftmax:
      return through_softmax(node, relation);
    case Op::LayerNormalization:
    case Op::RMSNormalization:
    case Op::CompositeLayerNorm:
    case Op::CompositeRmsNorm:
      return through_norm(node, relation);
    case Op::MatMul:
      return through_matmul(node, relation);
    default:
      const auto reduce = ops::as_reduce(node);
      return reduce ? through_reduce(node, *reduce, relation) : std::nullopt;
  }
}

}  // namespace onnxsmith::opt::layout
