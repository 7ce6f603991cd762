#include "api/edit/repetition.h"

#include <algorithm>

#include "api/edit/sizes.h"
#include "base/error.h"
#include "emit/arithmetic.h"
#include "emit/layout.h"
#include "ops/arguments.h"
#include "tensor/recipes.h"
#include "verify/subject.h"

namespace onnxsmith::api::editing {
namespace {

using emit::Builder;
using ir::Op;
using ir::Shape;
using ir::Value;
using sym::Expr;

/// The elements of a value that depends on no input, but for its fixed sizes.
std::optional<Tensor> evaluate(const Value& value) {
  if (auto tensor = ops::constant_tensor(&value)) return tensor;
  const std::unique_ptr<ir::Model> part = value.graph()->model().clone();
  ir::Graph& graph = part->graph();
  while (!graph.ports().empty()) graph.remove_output(0);
  graph.add_output(&part->value(value.id()), {.name = "value"});
  fold_known_sizes(*part, 0);
  if (const Tensor* tensor = graph.outputs()[0]->constant()) return *tensor;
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
  const ir::Node* expand = value.producer(Op::Expand);
  if (expand == nullptr || !expand->input(0)->has_shape())
    return value.producer(Op::ConstantOfShape) != nullptr;
  const int64_t from_end = value.rank() - axis;
  return from_end > expand->input(0)->rank() || expand->input(0)->dim(-from_end) == 1;
}

}  // namespace

Value* repeated(Builder& b, Factors& factors, Value* x, int64_t axis, const Expr& size,
                bool broadcasts) {
  const Expr count = factors.of(size).front();
  const int64_t length = factors.old_size(size);
  int64_t period = 1;
  if (length > 1 && !is_broadcast_along(*x, axis)) {
    const std::optional<Tensor> known = evaluate(*x);
    if (!known || !repeats(*known, axis, 1))
      period = length / std::max<int64_t>(factors.old_size(count), 1);
    const bool is_periodic = period == length || (known && repeats(*known, axis, period));
    if (!is_periodic || (period > 1 && count.is_constant())) {
      unsupported(
          "{} reads {}, {}, whose values along axis {} were made for the old size. Export the "
          "model again with a dynamic axis",
          describe(b.anchor()), quote(x->name), printable(to_string(x->type)), axis);
    }
  }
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

Value* indices_by_row(Builder& b, Factors& factors, Value* indices, const Expr& size,
                      bool are_tuples) {
  const Expr batch = factors.of(size).front();
  const int64_t rows = factors.old_size(batch);
  const auto dims = indices->has_shape() ? sym::constants(indices->shape()) : std::nullopt;
  if (!factors.is_batch(batch) || !dims || std::ssize(*dims) <= (are_tuples ? 1 : 0) ||
      dims->front() != rows)
    return nullptr;
  const std::optional<Tensor> known = evaluate(*indices);
  if (!known || known->size() == 0) return nullptr;

  const int64_t period = factors.old_size(size) / rows;
  Ints steps(are_tuples ? dims->back() : 1, 0);
  steps[0] = period;
  const Ints values = known->to_ints();
  const auto length = static_cast<size_t>(known->size() / rows);
  for (size_t i = 0; i < values.size(); ++i) {
    const int64_t step = steps[i % steps.size()];
    const int64_t first = values[i % length];
    if (values[i] != first + static_cast<int64_t>(i / length) * step) return nullptr;
    if (step != 0 && (first < 0 || first >= period)) return nullptr;
  }
  Shape column(dims->size(), 1);
  column[0] = batch;
  Value* offsets = emit::mul(b, emit::reshape(b, emit::iota(b, batch), column), b.ints(steps));
  return emit::add(b, offsets,
                   b.constant(tensor::cast(tensor::slice(*known, 0, 0, 1), DType::Int64)));
}

}  // namespace onnxsmith::api::editing
