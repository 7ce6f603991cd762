// Rules for Expand and Tile.
#include "opt/layout/broadcasts.h"

#include <algorithm>

#include "ops/schema.h"
#include "opt/layout/rearrangement.h"
#include "opt/layout/trial.h"
#include "tensor/recipes.h"

namespace onnxsmith::opt::layout {
namespace {

/// Whether operands of these shapes, which are known to broadcast into `result`, fill all of it.
bool fill_out(const std::vector<Shape>& operands, const Shape& result) {
  for (size_t from_end = 1; from_end <= result.size(); ++from_end) {
    const auto fills = [&](const Shape& shape) {
      return from_end <= shape.size() &&
             shape[shape.size() - from_end] == result[result.size() - from_end];
    };
    if (std::none_of(operands.begin(), operands.end(), fills)) return false;
  }
  return true;
}

Outcome expand_to_reshape(Builder& b, Node& node) {
  if (!is_shaped(node)) return no_match();
  const Shape& shape = node.output()->shape();
  if (with_rank(node.input(0)->shape(), std::ssize(shape)) != shape) return no_match();
  return replace(node, view_as(b, node.input(0), shape));
}

Outcome merge_expands(Builder& b, Node& node) {
  const Node* inner = is_shaped(node) ? shaped_producer(node.input(0), Op::Expand) : nullptr;
  if (inner == nullptr) return no_match();
  const Trial trial(b);
  return trial.unless_dearer(
      replace(node, emit::expand(b, inner->input(0), node.output()->shape())));
}

/// What an Expand or a ConstantOfShape repeats, if one of them makes the value; else null.
Value* unexpanded(Builder& b, const Value* value) {
  if (const Node* expand = shaped_producer(value, Op::Expand)) return expand->input(0);
  const Node* fill = value->producer(Op::ConstantOfShape);
  if (fill == nullptr) return nullptr;
  const auto* element = fill->attributes.get<Tensor>("value");
  if (element == nullptr) return b.scalar(0, DType::Float32);
  return element->size() == 1 ? b.constant(tensor::reshape(*element, {})) : nullptr;
}

bool is_expanded(const Value* value) {
  return value != nullptr && (value->producer(Op::Expand) != nullptr ||
                              value->producer(Op::ConstantOfShape) != nullptr);
}

bool reads_expanded(const Node& node) {
  const Values& inputs = node.inputs();
  return std::any_of(inputs.begin(), inputs.end(), is_expanded) && has_shape(node.output()) &&
         std::all_of(inputs.begin(), inputs.end(), has_shape);
}

/// PRelu's and Clip's result has the shape of their first input, whatever the others'.
bool broadcasts_all_ways(const Node& node) {
  return is_elementwise(node) && !node.is(Op::PRelu) && !node.is(Op::Clip);
}

/// The axes that broadcast: of a MatMul's operand or result, those before the matrix.
Shape broadcast_axes(const Node& node, const Value* value) {
  const Shape& shape = value->shape();
  return node.is(Op::MatMul) ? Shape(shape.begin(), shape.end() - 2) : shape;
}

bool is_same_matrix(const Value* x, const Value* y) {
  return x->rank() >= 2 && y->rank() >= 2 && x->dim(-1) == y->dim(-1) && x->dim(-2) == y->dim(-2);
}

Outcome drop_expand(Builder& b, Node& node) {
  if (node.inputs().size() < 2 || node.inputs().size() > kMostSiblings) return no_match();
  if (!reads_expanded(node) || !(node.is(Op::MatMul) || broadcasts_all_ways(node))) {
    return no_match();
  }
  const auto is_vector = [](const Value* x) { return x->rank() < 2; };
  if (node.is(Op::MatMul) && std::any_of(node.inputs().begin(), node.inputs().end(), is_vector)) {
    return no_match();
  }
  for (size_t i = 0; i < node.inputs().size(); ++i) {
    Values inputs = node.inputs();
    inputs[i] = unexpanded(b, inputs[i]);
    if (inputs[i] == nullptr) continue;
    if (node.is(Op::MatMul) && !is_same_matrix(inputs[i], node.input(i))) continue;
    std::vector<Shape> shapes;
    for (const Value* input : inputs) shapes.push_back(broadcast_axes(node, input));
    if (fill_out(shapes, broadcast_axes(node, node.output()))) {
      return replace(node, b.copy(node, inputs));
    }
  }
  return refuse("the other operands do not fill out the shape");
}

/// Computes on the small tensor, and brings the Expand nearer to a reader that can do without it.
Outcome sink_expand(Builder& b, Node& node) {
  Node* reader = is_shaped(node) ? node.output()->only_reader() : nullptr;
  if (reader == nullptr || &reader->graph() != &node.graph() || holds_sizes(node.output()) ||
      !reads_expanded(*reader) || !broadcasts_all_ways(*reader)) {
    return no_match();
  }
  Values inputs = reader->inputs();
  for (Value*& input : inputs) {
    if (input == node.output()) {
      input = node.input(0);
    } else if (sym::product(input->shape()) != 1) {
      return no_match();
    }
  }
  const Trial trial(b);
  Builder later(*reader);
  Value* small = later.copy(*reader, inputs)[0];
  return trial.unless_dearer(replace(*reader, later.copy(node, {small, node.input(1)})));
}

std::optional<Shape> repeats_of(const Node& tile) {
  if (!is_shaped(tile) || tile.input(1) == nullptr) return std::nullopt;
  const auto fixed = ops::constant_ints(tile.input(1));
  auto repeats = fixed ? ir::to_shape(*fixed) : tile.input(1)->contents;
  return repeats && std::ssize(*repeats) == tile.input(0)->rank() ? repeats : std::nullopt;
}

Outcome merge_tiles(Builder& b, Node& node) {
  auto repeats = repeats_of(node);
  const Node* inner = repeats ? node.input(0)->producer(Op::Tile) : nullptr;
  const auto earlier = inner != nullptr ? repeats_of(*inner) : std::nullopt;
  if (!earlier) return no_match();
  for (size_t axis = 0; axis < repeats->size(); ++axis) {
    (*repeats)[axis] = (*repeats)[axis] * (*earlier)[axis];
  }
  const Trial trial(b);
  return trial.unless_dearer(replace(node, emit::tile(b, inner->input(0), *repeats)));
}

Outcome tile_to_expand(Builder& b, Node& node) {
  const auto repeats = repeats_of(node);
  if (!repeats || !b.supports(Op::Expand, node.input(0)->dtype())) return no_match();
  for (int64_t axis = 0; axis < std::ssize(*repeats); ++axis) {
    if ((*repeats)[axis] != 1 && node.input(0)->dim(axis) != 1) {
      return refuse("a repeated axis may be longer than 1");
    }
  }
  return replace(node, b.op(Op::Expand, node.inputs()));
}

}  // namespace

Shape with_rank(Shape shape, int64_t rank) {
  shape.insert(shape.begin(), std::max<int64_t>(rank - std::ssize(shape), 0), 1);
  return shape;
}

bool is_elementwise(const Node& node) {
  // CastLike reads only the type of its second input, and runtimes fuse around the quantizers.
  return ops::is_pointwise(node.op()) && !node.is(Op::CastLike) && !node.is(Op::QuantizeLinear) &&
         !node.is(Op::DequantizeLinear) && node.outputs().size() == 1 &&
         ops::is_deterministic(node);
}

void add_broadcast_rules(Rules& rules) {
  const std::vector<Op> expand = {Op::Expand};
  const std::vector<Op> tile = {Op::Tile};
  rules.push_back({"remove_noop_expand",
                   "Expand(x) or Tile(x) of x's shape -> x",
                   Exactness::Exact,
                   {Op::Expand, Op::Tile},
                   remove_if_shape_stays});
  rules.push_back({"expand_to_reshape", "Expand(x) that only adds axes of size 1 -> Unsqueeze(x)",
                   Exactness::Exact, expand, expand_to_reshape});
  rules.push_back(
      {"merge_expands", "Expand(Expand(x)) -> Expand(x)", Exactness::Exact, expand, merge_expands});
  rules.push_back({"sink_expand", "f(Expand(x)) -> Expand(f(x)) for a pointwise f",
                   Exactness::Exact, expand, sink_expand});
  rules.push_back({"drop_expand",
                   "Add(Expand(x), y) -> Add(x, y) where any reader broadcasts x",
                   Exactness::Exact,
                   {},
                   drop_expand});
  rules.push_back({"merge_tiles", "Tile(Tile(x)) -> Tile(x)", Exactness::Exact, tile, merge_tiles});
  rules.push_back({"tile_to_expand", "Tile(x) along axes of size 1 -> Expand(x)", Exactness::Exact,
                   tile, tile_to_expand});
}

}  // namespace onnxsmith::opt::layout
