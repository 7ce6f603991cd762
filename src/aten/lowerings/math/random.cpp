// Random numbers. They follow PyTorch's distributions, but not its generator.
#include <cmath>

#include "aten/lowerings/math/common.h"
#include "emit/sorting.h"

namespace onnxsmith::aten::math {
namespace {

/// `op` is RandomUniformLike, for [0, 1), or RandomNormalLike.
Array draw(Builder& b, Op op, const Shape& shape, DType dtype) {
  return emit::full(b, shape, 0, working_type(floating(dtype))).apply(op);
}

Array argument(const Array& like, const Call& call, std::string_view name, double otherwise) {
  return call.has(name) ? input(like.builder(), call, name, like.dtype()) : like.like(otherwise);
}

Datum uniform(Builder& b, const Call& call) {
  const auto [shape, dtype] = layout_of(call);
  Array x = draw(b, Op::RandomUniformLike, shape, dtype);
  // Rounding to 16 bits must not give 1.
  if (x.dtype() != dtype) x = minimum(x, 1 - epsilon(dtype) / 2);
  if (!call.has("from") && !call.has("to")) return x.to(dtype);
  const Array low = argument(x, call, "from", 0);
  return (x * (argument(x, call, "to", 1) - low) + low).to(dtype);
}

Datum normal(Builder& b, const Call& call) {
  const bool is_sized = call.has("size") || call.has("self");
  const DType dtype = is_sized ? layout_of(call).second : common_type(call, {"mean", "std"});
  const Array scalar(b, b.scalar(0, working_type(dtype)));
  const Array mean = argument(scalar, call, "mean", 0);
  const Shape shape =
      is_sized ? layout_of(call).first : (mean + argument(scalar, call, "std", 1)).shape();
  const Array x = scaled(draw(b, Op::RandomNormalLike, shape, dtype), call["std"]);
  return (call.has("mean") ? x + mean : x).to(dtype);
}

Datum integers(Builder& b, const Call& call) {
  const auto [shape, dtype] = layout_of(call, DType::Int64);
  const Array x = draw(b, Op::RandomUniformLike, shape, DType::Float64);
  const Array zero(b, b.integer(0));
  const Array low = argument(zero, call, "low", 0);
  const Array choices = argument(zero, call, "high", 0) - low;
  return ((x * choices.to(x.dtype())).to(DType::Int64) + low).to(dtype);
}

Datum bernoulli(Builder& b, const Call& call) {
  const Array self = input(b, call);
  const Array x = draw(b, Op::RandomUniformLike, self.shape(), self.dtype());
  return (x < input(b, call, call.has("p") ? "p" : "self", x.dtype())).to(self.dtype());
}

Array standard_exponential(Builder& b, const Shape& shape, DType dtype) {
  // Neither 0 nor infinity, which the Gumbel trick could not take.
  const Array x = draw(b, Op::RandomUniformLike, shape, dtype);
  const double margin = epsilon(x.dtype()) / 2;
  return -maximum(minimum(x, 1 - margin), margin).apply(Op::Log);
}

Datum exponential(Builder& b, const Call& call) {
  const auto [shape, dtype] = layout_of(call);
  return (standard_exponential(b, shape, dtype) / call.real("lambd", 1)).to(dtype);
}

Datum permutation(Builder& b, const Call& call) {
  const Array keys = draw(b, Op::RandomUniformLike, {call.size("n")}, DType::Float64);
  return top_k(keys, 0, keys.dim(0), true).indices.to(call.dtype("dtype", DType::Int64));
}

/// A race of exponential clocks: each category wins with the probability of its weight.
Datum multinomial(Builder& b, const Call& call) {
  const Array weights = input(b, call).precise();
  require_rank(weights.value(), 1, INT64_MAX);
  const Expr count = call.size("num_samples");
  Shape shape = weights.shape();
  if (!call.flag("replacement", false)) {
    return top_k(weights / standard_exponential(b, shape, weights.dtype()), -1, count, true)
        .indices;
  }
  shape.insert(shape.end() - 1, count);
  const Array scores = weights.unsqueeze({-2}) / standard_exponential(b, shape, weights.dtype());
  return top_k(scores, -1, 1, true).indices.squeeze({-1});
}

}  // namespace

void register_random(Registry& registry) {
  registry.add({"aten.rand", "aten.rand_like", "aten.uniform"}, uniform);
  registry.add({"aten.randn", "aten.randn_like", "aten.normal", "aten.normal_functional"}, normal);
  registry.add({"aten.randint", "aten.randint_like"}, integers);
  registry.add("aten.bernoulli", bernoulli);
  registry.add("aten.exponential", exponential);
  registry.add("aten.randperm", permutation);
  registry.add("aten.multinomial", multinomial);
}

}  // namespace onnxsmith::aten::math
