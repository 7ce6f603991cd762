// Operators that move elements, and those that steer a graph.
#include "emit/layout.h"

#include <algorithm>

#include "emit/indexing.h"
#include "emit/pointwise.h"
#include "emit/spelled_out.h"
#include "ops/arguments.h"
#include "opt/opset/move.h"

namespace onnxsmith::opt::opset {
namespace {

Values constant(Move& move) {
  const auto tensor = ops::constant_value(move.node);
  return tensor ? Values{move.b.constant(*tensor)} : Values{};
}

Values constant_of_shape(Move& move) {
  return move.falls_below(9) ? Values{emit::fill_by_expand(move.b, move.node)} : Values{};
}

Values shape(Move& move) {
  if (!move.falls_below(15)) return {};
  const int64_t start = move.integer("start", 0);
  if (start == 0 && !move.node.attributes.has("end")) return {};
  Value* all = move.b.op(Op::Shape, {move.node.input(0)});
  return {emit::slice(move.b, all, 0, start, move.integer("end", emit::kToEnd))};
}

/// Whether a size is positive wherever no axis of an input is empty.
bool positive_for_filled_inputs(Move& move, const Expr& size) {
  if (sym::known_less(0, size)) return true;
  const ir::Model& model = move.b.model();
  std::vector<sym::Binding> filled;
  for (const Expr& symbol : size.symbols()) {
    const auto source = model.source(symbol);
    if (source && !source->is_element && source->value->producer() == nullptr &&
        source->value->graph() == &model.graph()) {
      filled.push_back({symbol, Expr::unknown({.min = 1})});
    }
  }
  if (!sym::known_less(0, sym::substitute(size, filled))) return false;
  move.needs_filled_inputs = true;
  return true;
}

/// Whether a Reshape's target means the same if a 0 in it copies an axis.
bool zero_is_harmless(Move& move, const Shape& target) {
  // Beside a -1, ONNX allows no size of 0, though ONNX Runtime does.
  if (std::ranges::count(target, Expr(-1)) > 0) {
    const auto may_be_zero = [](const Expr& size) { return !sym::known_unequal(size, 0); };
    move.needs_filled_inputs |= std::ranges::any_of(target, may_be_zero);
    return true;
  }
  const Value& x = *move.node.input(0);
  for (size_t axis = 0; axis < target.size(); ++axis) {
    const bool copies_itself =
        x.has_shape() && axis < x.shape().size() && x.shape()[axis] == target[axis];
    if (!copies_itself && !positive_for_filled_inputs(move, target[axis])) return false;
  }
  return true;
}

Values reshape(Move& move) {
  if (!move.falls_below(14) || move.integer("allowzero", 0) == 0) return {};
  Value* x = move.node.input(0);
  const Value* result = move.node.output();
  if (result->has_shape() && (emit::constant_reshape_target(x->type.shape, result->shape()) ||
                              std::ranges::count(result->shape(), Expr(0)) > 0)) {
    return {emit::reshape(move.b, x, result->shape())};
  }
  const auto target = ops::known_elements(move.node.input(1));
  if (!target || !zero_is_harmless(move, *target))
    unsupported("a size of its result may be 0, which would copy an axis instead");
  move.node.attributes.erase("allowzero");
  return {};
}

Values squeeze(Move& move) {
  if (move.rises_to(13)) attribute_to_input(move, "axes", 1);
  if (!move.falls_below(13)) return {};
  if (ops::static_size(move.node.input(1)) == 0) {
    if (!ops::squeeze_axes(move.node))
      unsupported("runtimes disagree on what an empty list of axes means");
    return {move.node.input(0)};
  }
  input_to_attribute(move, 1, "axes");
  return {};
}

Values split(Move& move) {
  ir::Node& node = move.node;
  const bool computed = node.input(1) != nullptr && !ops::constant_ints(node.input(1));
  if ((move.falls_below(18) && node.attributes.has("num_outputs")) ||
      (move.falls_below(13) && computed)) {
    const auto view = ops::as_split(node);
    if (!view) unsupported("the sizes of its parts are not known");
    return emit::split(move.b, node.input(0), view->axis, view->sizes);
  }
  if (move.rises_to(13)) attribute_to_input(move, "split", 1);
  if (move.falls_below(13)) input_to_attribute(move, 1, "split");
  if (move.rises_to(18) && node.input(1) == nullptr)
    node.attributes.set("num_outputs", std::ssize(node.outputs()));
  return {};
}

Values slice(Move& move) {
  ir::Node& node = move.node;
  if (move.rises_to(10)) {
    attribute_to_input(move, "starts", 1);
    attribute_to_input(move, "ends", 2);
    attribute_to_input(move, "axes", 3);
  } else if (move.falls_below(10)) {
    const Ints steps = node.input(4) != nullptr ? move.constant(4, "steps") : Ints{};
    if (std::ranges::count(steps, 1) != std::ssize(steps)) unsupported("it has no steps");
    node.set_input(4, nullptr);
    input_to_attribute(move, 1, "starts");
    input_to_attribute(move, 2, "ends");
    input_to_attribute(move, 3, "axes");
  } else if (move.falls_below(11) && node.input(3) != nullptr) {
    const auto axes = ops::constant_ints(node.input(3));
    if (axes && std::ranges::all_of(*axes, [](int64_t axis) { return axis >= 0; })) return {};
    const Array given = move.input(3);
    node.set_input(3, emit::wrap_indices(given, node.input(0)->rank()).to(given.dtype()).value());
  }
  return {};
}

Values pad(Move& move) {
  ir::Node& node = move.node;
  if (move.rises_to(11)) {
    attribute_to_input(move, "pads", 1);
    if (node.attributes.has("value"))
      node.set_input(2, move.b.scalar_like(node.input(0), node.attributes.real("value", 0)));
    node.attributes.erase("value");
    return {};
  }
  const bool unwraps = move.falls_below(19) && node.attributes.text("mode", "") == "wrap";
  if (!unwraps && !move.falls_below(11) && !(move.falls_below(18) && node.input(3) != nullptr))
    return {};
  const auto view = ops::as_pad(node);
  if (!view) unsupported("its widths and axes are not known");
  for (int64_t axis = 0; unwraps && axis < node.input(0)->rank(); ++axis) {
    for (const Expr& width : {view->begin[axis], view->end[axis]}) {
      const Expr& size = node.input(0)->dim(axis);
      const bool once =
          sym::known_at_most(width, size) || positive_for_filled_inputs(move, size - width + 1);
      if (!once || !sym::known_at_most(0, width)) unsupported("it may wrap around more than once");
    }
  }
  Value* filler = node.input(2) != nullptr ? emit::reshape(move.b, node.input(2), {}) : nullptr;
  return {emit::pad(move.b, node.input(0), view->begin, view->end, view->mode, filler)};
}

/// The order "CRD" of DepthToSpace and SpaceToDepth, which older opsets lack.
Values rearrange_blocks(Move& move) {
  const bool lacks_order = move.falls_below(move.node.is(Op::DepthToSpace) ? 11 : 28) &&
                           move.node.attributes.text("mode", "DCR") == "CRD";
  return lacks_order ? Values{emit::blocks_by_transpose(move.b, move.node)} : Values{};
}

Values triangle(Move& move) {
  if (move.has_operator()) return {};
  const Expr offset = move.node.input(1) != nullptr ? move.scalar(1) : 0;
  return {emit::triangle(move.input(0), move.integer("upper", 1) != 0, offset).value()};
}

Values branch(Move& move) {
  if (!move.falls_below(11)) return {};
  const std::vector<ir::Graph*> branches = move.node.subgraphs();
  const auto same_shape = [](const Value* a, const Value* b) {
    return a->has_shape() && a->type.shape == b->type.shape;
  };
  if (branches.size() != 2 ||
      !std::ranges::equal(branches[0]->outputs(), branches[1]->outputs(), same_shape)) {
    unsupported("both branches must give the same shapes");
  }
  return {};
}

Values scan(Move& move) {
  if (move.crosses(9)) unsupported("it has a batch axis in opset 8 and none later");
  for (const std::string_view name : {"scan_input_axes", "scan_output_axes"}) {
    const auto is_negative = [](int64_t axis) { return axis < 0; };
    if (move.falls_below(11) &&
        std::ranges::any_of(move.node.attributes.integers(name), is_negative)) {
      unsupported("its axes cannot be negative");
    }
  }
  return {};
}

}  // namespace

void add_layout(Respellings& all) {
  all.add({Op::Constant}, constant);
  all.add({Op::ConstantOfShape}, constant_of_shape);
  all.add({Op::Shape}, shape);
  all.add({Op::Reshape}, reshape);
  all.add({Op::Squeeze, Op::Unsqueeze}, squeeze);
  all.add({Op::Split}, split);
  all.add({Op::Slice}, slice);
  all.add({Op::Pad}, pad);
  all.add({Op::DepthToSpace, Op::SpaceToDepth}, rearrange_blocks);
  all.add({Op::Trilu}, triangle);
  all.add({Op::If}, branch);
  all.add({Op::Scan}, scan);
}

}  // namespace onnxsmith::opt::opset
