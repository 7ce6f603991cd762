#include "aten/lowerings/nn/common.h"
#include "aten/lowerings/nn/families.h"
#include "emit/floats.h"
#include "emit/layout.h"
#include "emit/normalization.h"

namespace onnxsmith::aten {

Value* linear(Builder& b, Value* x, Value* weight, Value* bias) {
  if (bias != nullptr && x->rank() == 2 && weight->rank() == 2 && is_float(x->dtype())) {
    return b.op(Op::Gemm, {x, weight, bias}, {{"transB", 1}});
  }
  // The transposition is a node, which folds unless that would store a tied weight twice.
  Value* product = b.op(Op::MatMul, {x, weight->rank() == 2 ? swap_axes(b, weight, 0, 1) : weight});
  return scale_and_shift(b, product, nullptr, bias);
}

namespace {

Datum lower_linear(Builder& b, const Call& call) {
  return linear(b, call.tensor("input"), call.tensor("weight"), call.optional_tensor("bias"));
}

Datum lower_bilinear(Builder& b, const Call& call) {
  Value* first = call.tensor("input1");
  Value* weight = call.tensor("weight");
  require_rank(weight, 3, 3);
  require_rank(first, 1, INT64_MAX);
  const Shape& sizes = weight->shape();
  Value* matrix = reshape(b, swap_axes(b, weight, 0, 1), {sizes[1], sizes[0] * sizes[2]});
  Shape shape = first->shape();
  shape.back() = sizes[0];
  shape.push_back(sizes[2]);
  Value* half = reshape(b, b.op(Op::MatMul, {first, matrix}), shape);
  Value* product = b.op(Op::MatMul, {half, unsqueeze(b, call.tensor("input2"), {-1})});
  return scale_and_shift(b, squeeze(b, product, {-1}), nullptr, call.optional_tensor("bias"));
}

Datum lower_weight_norm(Builder& b, const Call& call) {
  Value* direction = to_working_type(b, call.tensor("v"));
  Ints axes = emit::axes_from(0, direction->rank());
  // Here -1 stands for no axis, not for the last.
  const int64_t kept = call.integer("dim", 0);
  if (kept != -1) std::erase(axes, wrap_axis(kept, direction->rank()));
  Value* squares = reduce(b, Op::ReduceSum, mul(b, direction, direction), axes, true);
  Value* norm = b.op(Op::Sqrt, {squares});
  Value* factor = div(b, cast(b, call.tensor("g"), norm->dtype()), norm);
  Value* weight = cast(b, mul(b, direction, factor), call.tensor("v")->dtype());
  if (is_named(call, "interface")) return Values{weight, norm};
  return weight;
}

}  // namespace

void register_linear(Registry& registry) {
  registry.add("aten.linear", lower_linear);
  registry.add("aten.bilinear", lower_bilinear);
  registry.add({"aten._weight_norm", "aten._weight_norm_interface"}, lower_weight_norm);
}

}  // namespace onnxsmith::aten
