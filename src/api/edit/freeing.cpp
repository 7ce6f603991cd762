#include "api/edit/freeing.h"

#include <algorithm>

#include "api/edit/batching.h"
#include "api/edit/factors.h"
#include "api/edit/repetition.h"
#include "api/edit/sizes.h"
#include "base/error.h"
#include "emit/layout.h"
#include "ops/arguments.h"
#include "ops/infer.h"
#include "ops/schema.h"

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

class Follower {
 public:
  explicit Follower(std::span<const FreedAxis> freed) : factors_(freed) {}

  void visit(Node& node) {
    const auto is_operand = [&](const Value* input) { return is_freed(input); };
    if (node.is(Op::Expand) || std::ranges::any_of(node.inputs(), is_operand)) adapt(node);
    forget_outputs(node);
    ops::infer(node);
  }

  bool merged_a_one() const { return factors_.merged_a_one(); }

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
      case Op::Split:
        return split(node);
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
      case Op::Gather:
      case Op::GatherND:
        return gather(node);
      default:
        if (broadcasts_operands(node.op())) broadcast(node, 0);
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
    if (!target || !has_shape(node.input(0))) return;
    fit(node, 0, *target, true);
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

  /// Equal parts stay equal.
  void split(Node& node) {
    const auto sizes = ops::constant_argument(node, "split", 1);
    if (!sizes || sizes->empty() || !is_freed(node.input(0))) return;
    const Expr& dim = node.input(0)->dim(node.attributes.integer("axis", 0));
    if (!factors_.mentions_freed(dim) ||
        std::ranges::count(*sizes, sizes->front()) != std::ssize(*sizes))
      return;
    node.set_inputs({node.input(0)});
    node.attributes.erase("split");
    if (ops::has_attribute(Op::Split, node.opset(), "num_outputs"))
      node.attributes.set("num_outputs", std::ssize(*sizes));
  }

  /// Masks are often read as `mask[arange(batch), ...]`.
  void gather(Node& node) {
    const bool are_tuples = node.is(Op::GatherND);
    if (!is_freed(node.input(0)) || node.attributes.integer("batch_dims", 0) != 0) return;
    const Expr& size = node.input(0)->dim(are_tuples ? 0 : node.attributes.integer("axis", 0));
    Builder b = builder_at(node);
    if (Value* indices = indices_by_row(b, factors_, node.input(1), size, are_tuples))
      node.set_input(1, indices);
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
      Builder b = builder_at(node);
      node.set_input(
          index, repeated(b, factors_, node.input(index), x->rank() - from_end, size, broadcasts));
    }
  }

  Factors factors_;
};

/// Says whether it had to guess where a size of 1 belongs.
bool follow(ir::Model& model, std::span<const FreedAxis> freed) {
  forget_shapes(model.graph());
  Follower follower(freed);
  visit_one_by_one(model.graph(), [&](Node& node) { follower.visit(node); });
  ir::remove_dead_nodes(model.graph());
  return follower.merged_a_one();
}

/// Throws `Unsupported`, naming the first node that cannot run at other sizes than the old ones.
void probe(const ir::Model& model, std::span<const FreedAxis> freed) {
  std::vector<sym::Binding> sizes;
  for (const FreedAxis& axis : freed) sizes.push_back({axis.symbol, other_size(axis)});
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

/// Null unless a batch of 1 is freed and every node has a form for several rows.
std::unique_ptr<ir::Model> row_by_row(const ir::Model& model, std::span<const FreedAxis> freed) {
  const auto batch = std::ranges::find_if(freed, &FreedAxis::is_batch);
  if (batch == freed.end() || batch->was != 1) return nullptr;
  std::vector<size_t> inputs;
  for (const Value* input : model.graph().inputs()) {
    const auto count = has_shape(input) ? std::ranges::count(input->shape(), batch->symbol) : 0;
    if (count == 0) continue;
    if (count > 1 || input->dim(0) != batch->symbol) return nullptr;
    inputs.push_back(input->id());
  }
  const std::unique_ptr<ir::Model> single = model.clone();
  const sym::Binding one = {batch->symbol, 1};
  bind_sizes(*single, {&one, 1});
  try {
    if (freed.size() > 1) follow(*single, freed);
    if (freed.size() == 1) ops::infer(*single);
    std::unique_ptr<ir::Model> batched = with_batch(*single, inputs, batch->symbol);
    probe(*batched, freed);
    return batched;
  } catch (const Error&) {
    return nullptr;
  }
}

}  // namespace

int64_t other_size(const FreedAxis& axis) {
  return axis.becomes.value_or(axis.is_batch ? axis.was + 1 : 2 * axis.was);
}

std::unique_ptr<ir::Model> follow_freed_axes(const ir::Model& model,
                                             std::span<const FreedAxis> freed) {
  // New constants change the graph least, so that comes first wherever it needs no guess.
  std::unique_ptr<ir::Model> followed = model.clone();
  try {
    const bool guessed = follow(*followed, freed);
    probe(*followed, freed);
    if (!guessed) return followed;
  } catch (const Error&) {
    if (auto batched = row_by_row(model, freed)) return batched;
    throw;
  }
  std::unique_ptr<ir::Model> batched = row_by_row(model, freed);
  return batched ? std::move(batched) : std::move(followed);
}

}  // namespace onnxsmith::api::editing
