#include "opt/fusion/operands.h"

#include "emit/normalization.h"
#include "opt/algebra/formula.h"
#include "opt/algebra/layers.h"
#include "opt/algebra/norms.h"
#include "tensor/recipes.h"

namespace onnxsmith::opt::fusion {
namespace {

/// A constant with one number for each place along the last axis of `x`, as a vector; else null.
Value* as_vector(Builder& b, Value* value, const Value* x) {
  const Tensor* tensor = value->constant();
  if (tensor == nullptr || !x->has_shape() || tensor->rank() == 0 || tensor->rank() > x->rank() ||
      tensor->dtype() != x->dtype() || tensor->dims().back() != tensor->size() ||
      x->dim(-1) != tensor->size()) {
    return nullptr;
  }
  return tensor->rank() == 1 ? value : b.constant(tensor::reshape(*tensor, {tensor->size()}));
}

/// Takes in the only reader of the norm's output, if that is `op` with a vector, and gives that.
Value* take_parameter(Builder& b, Norm& norm, Op op) {
  const Node* reader = norm.output->only_reader();
  if (reader == nullptr || !reader->is(op)) return nullptr;
  Value* vector = as_vector(b, reader->input(reader->input(0) == norm.output ? 1 : 0), norm.x);
  if (vector != nullptr) norm.output = reader->output();
  return vector;
}

std::optional<Norm> as_written(Builder& b, const Node& node) {
  const auto written = algebra::as_norm(node);
  if (!written || written->axes != Ints{written->x->rank() - 1} ||
      !algebra::private_size(node, {written->x})) {
    return std::nullopt;
  }
  Norm norm = {.x = written->x,
               .epsilon = static_cast<float>(written->epsilon),
               .centred = written->centred,
               .output = node.output()};
  norm.scale = take_parameter(b, norm, Op::Mul);
  if (norm.centred) norm.bias = take_parameter(b, norm, Op::Add);
  return norm;
}

std::optional<Norm> as_operator(Builder& b, const Node& node) {
  const auto axes = algebra::parameter_axes(node);
  if (!axes || axes->first != node.input(0)->rank() - 1) return std::nullopt;
  Norm norm = {.x = node.input(0),
               .epsilon = node.attributes.real("epsilon", algebra::kDefaultEpsilon),
               .centred = algebra::takes_bias(node),
               .output = node.output()};
  for (const size_t i : {1, 2}) {
    if (node.input(i) == nullptr) continue;
    Value* vector = as_vector(b, node.input(i), norm.x);
    if (vector == nullptr) return std::nullopt;
    (i == 1 ? norm.scale : norm.bias) = vector;
  }
  return norm;
}

}  // namespace

std::optional<Norm> as_norm(Builder& b, const Node& node) {
  auto norm = node.is(Op::Div) || node.is(Op::Mul) ? as_written(b, node) : as_operator(b, node);
  if (!norm || norm->x->dim(-1).constant().value_or(0) <= 0) return std::nullopt;
  norm->scale = emit::or_filled(b, norm->scale, 1, norm->x->dtype(), {norm->x->dim(-1)});
  return norm;
}

Biased split_bias(Builder& b, Value* value, size_t readers) {
  const Node* add = value->producer(Op::Add);
  if (add == nullptr || value->uses().size() != readers) return {value};
  for (const auto& [x, addend] : algebra::either_order(*add)) {
    if (Value* bias = as_vector(b, addend, x)) return {x, bias};
  }
  return {value};
}

}  // namespace onnxsmith::opt::fusion
