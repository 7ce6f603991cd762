#include "api/edit/freeing.h"

#include <algorithm>

#include "api/edit/factors.h"
#include "base/error.h"
#include "emit/layout.h"
#include "ops/arguments.h"
#include "ops/infer.h"
#include "tensor/recipes.h"
#include "verify/subject.h"

namespace onnxsmith::api::editing {
namespace {

using emit::Builder;
using ir::Node;
using ir::Op;
using ir::Shape;
using ir::Value;
using sym::Expr;

/// Of an unknown operator's outputs, only the type and the rank still hold.
void forget_outputs(const Node& node) {
  for (Value* output : node.outputs()) {
    if (output == nullptr) continue;
    output->contents.reset();
    if (!node.is(Op::Other) || ir::find_function(node) != nullptr) output->type = {};
    if (!output->has_shape()) continue;
    for (Expr& dim : *output->type.shape) dim = Expr::unknown();
  }
}

void forget_shapes(const ir::Graph& graph) {
  for (const Node* node : ir::all_nodes(graph)) {
    forget_outputs(*node);
    for (const ir::Graph* subgraph : node->subgraphs()) {
      for (Value* input : subgraph->inputs()) input->type.shape.reset();
    }
  }
}

bool has_shape(const Value* value) { return value != nullptr && value->has_shape(); }

/// The elements of a value that depends on no input.
std::optional<Tensor> evaluate(const Value& value) {
  if (auto tensor = ops::constant_tensor(&value)) return tensor;
  const std::unique_ptr<ir::Model> part = value.graph()->model().clone();
  ir::Graph& graph = part->graph();
  while (!graph.ports().empty()) graph.remove_output(0);
  graph.add_output(&part->value(value.id()), {.name = "value"});
  ir::remove_dead_nodes(graph);
  if (!std::ranges::all_of(graph.inputs(), &Value::unused)) return std::nullopt;
  while (!graph.inputs().empty()) graph.remove_input(0);
  graph.initializers.clear();
  return verify::Subject(*part, {}).run({}).at(0).tensor;
}

bool repeats(const Tensor& tensor, int64_t axis, int64_t period) {
  const int64_t rest = tensor.dims()[axis] - period;
  return tensor::can_rearrange(tensor.dtype()) &&
         tensor::slice(tensor, axis, 0, rest) == tensor::slice(tensor, axis, period, rest);
}

bool is_broadcast_along(const Value& value, int64_t axis) {
  const Node* expand = value.producer(Op::Expand);
  if (expand == nullptr || !has_shape(expand->input(0)))
    return value.producer(Op::ConstantOfShape) != nullptr;
  const int64_t from_end = value.rank() - axis;
  return from_end > expand->input(0)->rank() || expand->input(0)->dim(-from_end) == 1;
}

class Follower {
 public:
  explicit Follower(std::span<const FreedAxis> freed) : factors_(freed) {}

  void visit(Node& node) {
    if (std::ranges::any_of(node.inputs(), [&](const Value* input) { return is_freed(input); }))
      adapt(node);
    forget_outputs(node);
    ops::infer(node);
  }

 private:
  bool is_freed(const Value* value) const {
    return has_shape(value) && std::ranges::any_of(value->shape(), [&](const Expr& dim) {
             return factors_.mentions_freed(dim);
           });
  }

  void adapt(Node& node) {
    switch (node.op()) {
      case Op::Reshape:
        return reshape(node);
      case Op::Flatten:
        return flatten(node);
      case Op::Expand:
        return expand(node);
      case Op::Resize:
        return resize(node);
      case Op::Slice:
        return slice(node);
      case Op::Concat:
        return concat(node);
      case Op::Gemm:
        return gemm(node);
      case Op::MatMul:
        return broadcast(node, 2);
      case Op::GRU:
      case Op::LSTM:
      case Op::RNN:
        return recurrent(node);
      case Op::Add:
      case Op::And:
      case Op::Div:
      case Op::Equal:
      case Op::Greater:
      case Op::GreaterOrEqual:
      case Op::Less:
      case Op::LessOrEqual:
      case Op::Max:
      case Op::Mean:
      case Op::Min:
      case Op::Mod:
      case Op::Mul:
      case Op::Or:
      case Op::Pow:
      case Op::Sub:
      case Op::Sum:
      case Op::Where:
      case Op::Xor:
        return broadcast(node, 0);
      default:
        return;
    }
  }

  /// Sizes are cheapest to read from the node's own operands.
  static Builder builder_at(Node& node) {
    Builder b(node);
    for (Value* input : node.inputs()) {
      for (int64_t axis = 0; has_shape(input) && axis < input->rank(); ++axis)
        b.offer_size(input, axis);
    }
    return b;
  }

  void reshape(Node& node) {
    const auto entries = ops::known_elements(node.input(1));
    if (!entries || !is_freed(node.input(0))) return;
    const Shape& input = node.input(0)->shape();
    const bool zero_copies = node.attributes.integer("allowzero", 0) == 0;
    Shape asked = *entries;
    Ints target;
    for (size_t axis = 0; axis < asked.size(); ++axis) {
      if (asked[axis] == 0 && zero_copies && axis < input.size()) asked[axis] = input[axis];
      target.push_back(factors_.old_size(asked[axis]));
    }
    const std::optional<Shape> shape = factors_.regroup(input, target);
    if (!shape) return;
    bool is_baked = false;
    for (size_t axis = 0; axis < asked.size(); ++axis) {
      if (asked[axis] == -1 || asked[axis] == (*shape)[axis]) continue;
      // What the graph computes from a freed size is no guess, and outranks ours.
      if (factors_.mentions_freed(asked[axis])) return;
      is_baked = true;
    }
    if (!is_baked) return;
    Builder b = builder_at(node);
    const std::optional<Ints> constant = emit::constant_reshape_target(input, *shape);
    node.set_input(1, constant ? b.ints(*constant) : b.vector(*shape));
    node.attributes.erase("allowzero");
  }

  /// It needs no change, but a later Reshape may take its axes apart.
  void flatten(const Node& node) {
    const Shape& input = node.input(0)->shape();
    int64_t axis = node.attributes.integer("axis", 1);
    axis = std::clamp<int64_t>(axis < 0 ? axis + std::ssize(input) : axis, 0, std::ssize(input));
    for (const auto part : {std::span(input).first(axis), std::span(input).subspan(axis)})
      factors_.regroup({part.begin(), part.end()}, {-1});
  }

  /// Whether `entry` is the old value of the freed `size`, as a number.
  bool is_baked(const Expr& entry, const Expr& size) {
    return entry.is_constant() && factors_.mentions_freed(size) && entry == factors_.old_size(size);
  }

  void expand(Node& node) {
    auto target = ops::known_elements(node.input(1));
    if (!target || !is_freed(node.input(0))) return;
    const Shape before = *target;
    auto dim = node.input(0)->shape().rbegin();
    for (auto entry = target->rbegin();
         entry != target->rend() && dim != node.input(0)->shape().rend(); ++entry, ++dim) {
      if (is_baked(*entry, *dim)) *entry = 1;
    }
    if (*target != before) node.set_input(1, builder_at(node).vector(*target));
  }

  void resize(Node& node) {
    auto sizes = ops::known_elements(node.input(3));
    if (!sizes || !is_freed(node.input(0))) return;
    const Shape before = *sizes;
    const Ints axes = node.attributes.integers("axes", ops::all_axes(node.input(0)->rank()));
    for (size_t i = 0; i < std::min(axes.size(), sizes->size()); ++i) {
      const Expr& dim = node.input(0)->dim(axes[i]);
      const int64_t was = factors_.old_size(dim);
      const int64_t size = (*sizes)[i].constant().value_or(0);
      if (!factors_.mentions_freed(dim) || size <= 0 || was <= 0) continue;
      if (size % was == 0) (*sizes)[i] = dim * (size / was);
    }
    if (*sizes != before) node.set_input(3, builder_at(node).vector(*sizes));
  }

  void slice(Node& node) {
    const auto ranges = ops::slice_ranges(node);
    if (!ranges || !is_freed(node.input(0))) return;
    Shape ends;
    bool changed = false;
    for (const ops::SliceRange& range : *ranges) {
      const bool to_end = range.step > 0 && is_baked(range.end, node.input(0)->dim(range.axis));
      ends.push_back(to_end ? emit::kToEnd : range.end);
      changed |= to_end;
    }
    if (!changed) return;
    if (node.input(2) == nullptr) return node.attributes.set("ends", *sym::constants(ends));
    if (node.input(2)->dtype() == DType::Int64) node.set_input(2, builder_at(node).vector(ends));
  }

  void concat(Node& node) {
    for (const Value* other : ir::Values(node.inputs())) {
      if (!is_freed(other)) continue;
      Shape wanted = other->shape();
      wanted[ops::normalize_axis(node.attributes.integer("axis", 1), other->rank())] = 1;
      for (size_t i = 0; i < node.inputs().size(); ++i) fit(node, i, wanted, false);
    }
  }

  void gemm(Node& node) {
    if (!has_shape(node.input(0)) || node.input(0)->rank() != 2) return;
    fit(node, 2, {node.input(0)->dim(node.attributes.integer("transA", 0) != 0 ? 1 : 0), 1}, true);
  }

  /// The last `own_axes` of each operand do not broadcast.
  void broadcast(Node& node, size_t own_axes) {
    for (const Value* other : ir::Values(node.inputs())) {
      if (!is_freed(other)) continue;
      Shape wanted = other->shape();
      std::fill_n(wanted.rbegin(), std::min(own_axes, wanted.size()), 1);
      for (size_t i = 0; i < node.inputs().size(); ++i) fit(node, i, wanted, true);
    }
  }

  void recurrent(Node& node) {
    if (!has_shape(node.input(0)) || node.input(0)->rank() != 3) return;
    const bool batch_first = node.attributes.integer("layout", 0) != 0;
    const Expr batch = node.input(0)->dim(batch_first ? 0 : 1);
    fit(node, 4, {batch}, false);
    for (const size_t state : {5, 6})
      fit(node, state, batch_first ? Shape{batch, 1, 1} : Shape{1, batch, 1}, false);
  }

  /// Gives an operand the freed sizes in `wanted` where it has their old values. Both end together.
  void fit(Node& node, size_t index, const Shape& wanted, bool broadcasts) {
    for (int64_t from_end = 1; from_end <= std::ssize(wanted); ++from_end) {
      const Value* x = node.input(index);
      if (!has_shape(x) || from_end > x->rank()) return;
      const Expr& size = wanted[wanted.size() - from_end];
      if (!is_baked(x->dim(-from_end), size) || (broadcasts && x->dim(-from_end) == 1)) continue;
      node.set_input(index, repeated(node, index, x->rank() - from_end, size, broadcasts));
    }
  }

  /// The part of an operand that repeats along `axis`, repeated up to `size`.
  Value* repeated(Node& node, size_t index, int64_t axis, const Expr& size, bool broadcasts) {
    Value* x = node.input(index);
    const Expr count = factors_.of(size).front();
    const int64_t length = factors_.old_size(size);
    int64_t period = 1;
    if (length > 1 && !is_broadcast_along(*x, axis)) {
      const std::optional<Tensor> known = evaluate(*x);
      if (!known || !repeats(*known, axis, 1))
        period = length / std::max<int64_t>(factors_.old_size(count), 1);
      const bool is_periodic = period == length || (known && repeats(*known, axis, period));
      if (!is_periodic || (period > 1 && count.is_constant())) {
        unsupported(
            "{} reads {}, {}, whose values along axis {} were made for the old size. Export the "
            "model again with a dynamic axis",
            describe(node), quote(x->name), printable(to_string(x->type)), axis);
      }
    }
    Builder b = builder_at(node);
    if (const Tensor* tensor = x->constant(); tensor != nullptr && period < length) {
      x = b.model().new_constant(tensor::slice(*tensor, axis, 0, period), x->name);
    } else {
      x = emit::slice(b, x, axis, 0, period);
    }
    if (period == 1 && broadcasts) return x;
    Shape counts(x->rank(), 1);
    counts[axis] = period == 1 ? size : count;
    return b.op(period == 1 && b.supports(Op::Expand, x->dtype()) ? Op::Expand : Op::Tile,
                {x, b.vector(counts)});
  }

  Factors factors_;
};

}  // namespace

void follow_freed_axes(ir::Model& model, std::span<const FreedAxis> freed) {
  forget_shapes(model.graph());
  Follower follower(freed);
  for (Node* node : model.graph().nodes()) follower.visit(*node);
  ir::remove_dead_nodes(model.graph());
}

void probe_sizes(const ir::Model& model, std::span<const sym::Binding> sizes) {
  const std::unique_ptr<ir::Model> copy = model.clone();
  bind_sizes(*copy, sizes);
  forget_shapes(copy->graph());
  try {
    for (Node* node : copy->graph().nodes()) ops::infer(*node);
  } catch (const Error& error) {
    std::vector<std::string> shapes;
    for (const Value* input : copy->graph().inputs()) {
      if (!input->default_value) shapes.push_back(printable(to_string(input->type)));
    }
    unsupported(
        "the graph relies on the old size. With {}, {}. Export the model again with the size that "
        "you need",
        join(shapes, ", "), error.what());
  }
}

}  // namespace onnxsmith::api::editing
