#include "api/edit/batching.h"

#include <algorithm>
#include <unordered_map>

#include "api/edit/sizes.h"
#include "base/error.h"
#include "emit/arithmetic.h"
#include "emit/layout.h"
#include "ops/arguments.h"
#include "ops/infer.h"

namespace onnxsmith::api::editing {
namespace {

using emit::Builder;
using ir::Node;
using ir::Op;
using ir::Shape;
using ir::Value;
using sym::Expr;

enum class Form : uint8_t { Folded, Stacked };

bool is_any(const Node& node, std::initializer_list<Op> ops) {
  return std::ranges::count(ops, node.op()) > 0;
}

/// The default of `axis`, for the operators that work along that one axis.
std::optional<int64_t> default_axis(const Node& node) {
  using enum Op;
  if (is_any(node, {ArgMax, ArgMin, Concat, Gather, GatherElements, ScatterElements, Split}))
    return 0;
  if (is_any(node, {Hardmax, LogSoftmax, Softmax})) return node.opset() < 13 ? 1 : -1;
  if (is_any(node, {LayerNormalization, LpNormalization, RMSNormalization, TopK})) return -1;
  return std::nullopt;
}

class Batcher {
 public:
  Batcher(const ir::Model& single, Expr batch) : single_(single), batch_(std::move(batch)) {}

  void add_input(Value& input) {
    input.type.shape->front() = batch_;
    input.declaration.type.clear();
    input.contents.reset();
    input.graph()->model().define_symbols(input);
    batched_[&input] = {&input, Form::Folded};
  }

  void visit(Node& node) {
    using enum Op;
    const auto depends = [&](const ir::Values& values) {
      return std::ranges::any_of(values,
                                 [&](const Value* value) { return batched_.contains(value); });
    };
    if (depends(ir::captured_values(node))) refuse(node);
    if (!depends(node.inputs())) return;
    Builder b(node);
    if (is_any(node, {Op::Shape, Size})) return measure(b, node);
    if (node.is(MatMul) || broadcasts_operands(node.op())) return broadcast(b, node);
    if (node.is(Gather) && !batched_.contains(node.input(0))) return look_up(b, node);
    if (is_any(node, {Concat, GatherElements, ScatterElements}))
      return along_axis(b, node, node.inputs().size());
    if (node.is(Gemm)) return gemm(b, node);
    if (node.is(GatherND)) return gather_nd(b, node);
    if (is_any(node, {GRU, LSTM, RNN})) return recurrent(b, node);
    if (is_any(node, {Attention, GridSample, Other})) return rowwise(b, node);

    if (depends({node.inputs().begin() + 1, node.inputs().end()})) refuse(node);
    if (is_any(node, {Flatten, Reshape, Squeeze, Unsqueeze})) return reshape(b, node);
    if (node.is(Expand)) return expand(b, node);
    if (node.is(Transpose)) return transpose(b, node);
    if (node.is(Slice)) return slice(b, node);
    if (default_axis(node)) return along_axis(b, node, 1);
    if (node.type_name().starts_with("Reduce")) return reduce(b, node);
    if (is_any(node, {Cast, Clip, Erf, Exp, Gelu, Identity, Neg, Not, Relu, Sigmoid, Sqrt, Tanh}))
      return keep(b, node, form_of(node), 1);
    rowwise(b, node);
  }

  /// An output such as [length, 1, width] had its batch in the middle.
  void finish(ir::Graph& graph) {
    Builder b(graph);
    for (size_t i = 0; i < graph.outputs().size(); ++i) {
      Value* output = graph.outputs()[i];
      if (!batched_.contains(output)) continue;
      Shape shape = row_shape(output);
      const auto slot = std::ranges::find(shape, 1);
      if (shape.size() < 3 || slot == shape.end() || slot == shape.begin()) {
        graph.end().set_input(i, as(b, output, shape.empty() ? Form::Stacked : Form::Folded));
      } else {
        graph.end().set_input(i, batch_inward(b, output, slot - shape.begin()));
      }
    }
  }

 private:
  struct Batched {
    Value* value = nullptr;
    Form form = Form::Folded;
  };

  [[noreturn]] static void refuse(const Node& node) {
    unsupported("{} has no form for a batch", describe(node));
  }

  const Shape& row_shape(const Value* value) const {
    return value->id() < single_.value_count() ? single_.value(value->id()).shape()
                                               : value->shape();
  }

  /// Only the inputs still have their sizes on the same axes.
  void require_input_sizes(const Shape& sizes) const {
    for (const Expr& symbol : sym::product(sizes).symbols()) {
      const auto source = single_.source(symbol);
      if (!source || source->value->producer() != nullptr)
        unsupported("a size depends on the data");
    }
  }

  Shape with_batch(Shape row, Form form) const {
    require_input_sizes(row);
    if (form == Form::Folded && row.empty()) unsupported("a scalar has no first axis");
    if (form == Form::Stacked) row.insert(row.begin(), 1);
    row[0] = batch_ * row[0];
    return row;
  }

  /// What does not depend on the batch is repeated for each row.
  Value* as(Builder& b, Value* x, Form form) const {
    const auto found = batched_.find(x);
    if (found != batched_.end() && found->second.form == form) return found->second.value;
    const Shape& row = row_shape(x);
    const Shape shape = with_batch(row, form);
    if (found != batched_.end()) return emit::reshape(b, found->second.value, shape);
    if (form == Form::Stacked || row[0] == 1) return emit::expand(b, x, shape);
    return emit::reshape(b, as(b, x, Form::Stacked), shape);
  }

  /// Stacked, with axes of 1 up to `rank` after the batch.
  Value* aligned(Builder& b, Value* x, size_t rank) const {
    Shape row = row_shape(x);
    row.insert(row.begin(), rank - row.size(), 1);
    return emit::reshape(b, batched_.at(x).value, with_batch(row, Form::Stacked));
  }

  /// With the batch as the outer factor of `axis`.
  Value* batch_inward(Builder& b, Value* x, int64_t axis) const {
    Shape shape = row_shape(x);
    Ints order = ops::all_axes(std::ssize(shape) + 1);
    std::rotate(order.begin(), order.begin() + 1, order.begin() + axis + 1);
    shape[axis] = batch_ * shape[axis];
    return emit::reshape(b, emit::transpose(b, as(b, x, Form::Stacked), order), shape);
  }

  /// Of the first operand that depends on the batch.
  Form form_of(const Node& node) const {
    return batched_
        .at(*std::ranges::find_if(node.inputs(),
                                  [&](const Value* x) { return batched_.contains(x); }))
        .form;
  }

  /// The node stays, and takes its first `count` inputs in this form.
  void keep(Builder& b, Node& node, Form form, size_t count) {
    for (size_t i = 0; i < count; ++i) node.set_input(i, as(b, node.input(i), form));
    for (Value* output : node.outputs()) {
      if (output == nullptr) continue;
      output->contents.reset();
      output->type.shape.reset();
      if (node.is(Op::Other)) output->type.shape = with_batch(row_shape(output), form);
      batched_[output] = {output, form};
    }
    ops::infer(node);
  }

  void replace(Node& node, Value* with, Form form) {
    node.set_inputs({});
    if (with->name.empty()) std::swap(with->name, node.output()->name);
    if (with->producer() != nullptr && with->producer()->name.empty())
      with->producer()->name = node.name;
    batched_[node.output()] = {with, form};
  }

  void measure(Builder& b, Node& node) const {
    node.set_inputs({});
    const auto& sizes = single_.value(node.output()->id()).contents;
    if (!sizes) refuse(node);
    require_input_sizes(*sizes);
    node.output()->replace_with(node.is(Op::Shape) ? b.vector(*sizes) : b.integer(sizes->front()));
  }

  void broadcast(Builder& b, Node& node) {
    const Shape& result = row_shape(node.output());
    bool folds = form_of(node) == Form::Folded && result.size() > (node.is(Op::MatMul) ? 2 : 0);
    size_t rank = 0;
    for (const Value* x : node.inputs()) {
      const Shape& shape = row_shape(x);
      if (node.is(Op::MatMul) && shape.size() < 2 && (x == node.input(0) || batched_.contains(x)))
        refuse(node);
      const bool has_first_axis = shape.size() >= result.size() && !shape.empty();
      folds =
          folds && (batched_.contains(x) ? shape.size() == result.size() && shape[0] == result[0]
                                         : !has_first_axis || shape[0] == 1);
      rank = std::max(rank, shape.size());
    }
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      Value* x = node.input(i);
      if (batched_.contains(x))
        node.set_input(i, folds ? as(b, x, Form::Folded) : aligned(b, x, rank));
    }
    keep(b, node, folds ? Form::Folded : Form::Stacked, 0);
  }

  void look_up(Builder& b, Node& node) {
    if (ops::normalize_axis(node.attributes.integer("axis", 0), node.input(0)->rank()) != 0)
      refuse(node);
    const Batched indices = batched_.at(node.input(1));
    node.set_input(1, indices.value);
    keep(b, node, indices.form, 0);
  }

  void along_axis(Builder& b, Node& node, size_t operands) {
    const int64_t axis = ops::normalize_axis(node.attributes.integer("axis", *default_axis(node)),
                                             std::ssize(row_shape(node.input(0))));
    const Form form = axis == 0 ? Form::Stacked : form_of(node);
    if (form == Form::Stacked) node.attributes.set("axis", axis + 1);
    keep(b, node, form, operands);
  }

  void gemm(Builder& b, Node& node) {
    if (batched_.contains(node.input(1)) || node.attributes.integer("transA", 0) != 0) refuse(node);
    Value* bias = node.input(2);
    if (bias != nullptr && (batched_.contains(bias) || (bias->rank() == 2 && bias->dim(0) != 1))) {
      if (row_shape(bias).size() != 2 || row_shape(bias)[0] != row_shape(node.output())[0])
        refuse(node);
      node.set_input(2, as(b, bias, Form::Folded));
    }
    keep(b, node, Form::Folded, 1);
  }

  void gather_nd(Builder& b, Node& node) {
    if (node.opset() < 12) refuse(node);
    node.attributes.set("batch_dims", node.attributes.integer("batch_dims", 0) + 1);
    keep(b, node, Form::Stacked, 2);
  }

  void recurrent(Builder& b, Node& node) {
    if (node.attributes.integer("layout", 0) != 0 || batched_.contains(node.input(1)) ||
        batched_.contains(node.input(2)))
      refuse(node);
    for (const size_t i : {0, 5, 6}) {
      if (node.input(i) != nullptr) node.set_input(i, batch_inward(b, node.input(i), 1));
    }
    if (node.input(4) != nullptr) node.set_input(4, as(b, node.input(4), Form::Folded));
    keep(b, node, Form::Stacked, 0);
    Builder after(node.next() != nullptr ? *node.next() : node.graph().end());
    for (Value* output : node.outputs()) {
      if (output == nullptr) continue;
      Shape shape = row_shape(output);
      const int64_t axis = std::ssize(shape) - 2;
      shape.insert(shape.begin() + axis, batch_);
      Ints order = ops::all_axes(std::ssize(shape));
      std::rotate(order.begin(), order.begin() + axis, order.begin() + axis + 1);
      batched_[output].value = emit::transpose(after, emit::reshape(after, output, shape), order);
    }
  }

  void reshape(Builder& b, Node& node) {
    const Shape& row = row_shape(node.output());
    const Form form = row.empty() || row[0] != 1 ? Form::Stacked : Form::Folded;
    replace(node, emit::reshape(b, batched_.at(node.input(0)).value, with_batch(row, form)), form);
  }

  void expand(Builder& b, Node& node) {
    const Shape& row = row_shape(node.output());
    const Shape& from = row_shape(node.input(0));
    const Form form = from.size() == row.size() && !row.empty() && from[0] == row[0]
                          ? form_of(node)
                          : Form::Stacked;
    Value* x =
        form == Form::Folded ? as(b, node.input(0), form) : aligned(b, node.input(0), row.size());
    replace(node, emit::expand(b, x, with_batch(row, form)), form);
  }

  void transpose(Builder& b, Node& node) {
    Ints order = ops::permutation(single_.node(node.id())).value_or(Ints());
    if (order.empty()) refuse(node);
    if (order[0] == 0 && form_of(node) == Form::Folded) return keep(b, node, Form::Folded, 1);
    for (int64_t& axis : order) ++axis;
    order.insert(order.begin(), 0);
    node.attributes.set("perm", order);
    keep(b, node, Form::Stacked, 1);
  }

  void slice(Builder& b, Node& node) {
    auto ranges = ops::slice_ranges(single_.node(node.id()));
    if (!ranges) refuse(node);
    if (form_of(node) == Form::Folded &&
        std::ranges::count(*ranges, 0, &ops::SliceRange::axis) == 0)
      return keep(b, node, Form::Folded, 1);
    for (ops::SliceRange& range : *ranges) ++range.axis;
    replace(node, emit::slice(b, as(b, node.input(0), Form::Stacked), *ranges), Form::Stacked);
  }

  void reduce(Builder& b, Node& node) {
    auto view = ops::as_reduce(single_.node(node.id()));
    if (!view || view->axes.empty()) refuse(node);
    if (form_of(node) == Form::Folded && view->axes[0] != 0) return keep(b, node, Form::Folded, 1);
    for (int64_t& axis : view->axes) ++axis;
    replace(node,
            emit::reduce(b, node.op(), as(b, node.input(0), Form::Stacked), view->axes,
                         view->keep_dims),
            Form::Stacked);
  }

  /// Convolutions, pools, norms and the like, which keep their first axis.
  void rowwise(Builder& b, Node& node) {
    const Shape& row = row_shape(node.input(0));
    for (const Value* output : node.outputs()) {
      if (output != nullptr &&
          (row.empty() || row_shape(output).empty() || row_shape(output)[0] != row[0]))
        refuse(node);
    }
    if (node.is(Op::Resize) && node.input(3) != nullptr && !node.attributes.has("axes"))
      node.set_input(3, b.vector(with_batch(row_shape(node.output()), Form::Folded)));
    const size_t operands = node.is(Op::Attention) ? 3 : node.is(Op::GridSample) ? 2 : 1;
    for (size_t i = operands; i < node.inputs().size(); ++i) {
      if (batched_.contains(node.input(i))) node.set_input(i, as(b, node.input(i), Form::Folded));
    }
    keep(b, node, Form::Folded, operands);
  }

  const ir::Model& single_;
  Expr batch_;
  /// By the value that stands for one row.
  std::unordered_map<const Value*, Batched> batched_;
};

}  // namespace

std::unique_ptr<ir::Model> with_batch(const ir::Model& single, std::span<const size_t> inputs,
                                      const Expr& batch) {
  std::unique_ptr<ir::Model> model = single.clone();
  Batcher batcher(single, batch);
  for (const size_t id : inputs) batcher.add_input(model->value(id));
  visit_one_by_one(model->graph(), [&](Node& node) { batcher.visit(node); });
  batcher.finish(model->graph());
  ir::remove_dead_nodes(model->graph());
  return model;
}

}  // namespace onnxsmith::api::editing
