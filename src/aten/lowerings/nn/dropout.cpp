#include "emit/dropout.h"

#include <cmath>

#include "aten/lowerings/nn/common.h"
#include "aten/lowerings/nn/families.h"
#include "emit/floats.h"
#include "emit/layout.h"

namespace onnxsmith::aten {
namespace {

bool drops(const Call& call) { return call.flag("train", true) && call.real("p") != 0; }

// 0 for what is dropped and 1 / (1 - p) for the rest: for each element, or for each channel.
Value* draw_factors(Builder& b, const Call& call) {
  const Value* x = call.tensor("input");
  Shape shape = x->shape();
  for (size_t axis = 2; axis < shape.size() && is_named(call, "feature"); ++axis) shape[axis] = 1;
  return training_dropout(b, fill(b, b.scalar_like(x, 1), shape), call.real("p")).values;
}

Datum lower_dropout(Builder& b, const Call& call) {
  Value* x = call.tensor("input");
  return drops(call) ? training_dropout(b, x, call.real("p")).values : x;
}

Datum lower_native_dropout(Builder& b, const Call& call) {
  Value* x = call.tensor("input");
  if (!drops(call)) return Values{x, fill(b, b.scalar(1, DType::Bool), x->shape())};
  const emit::Dropped dropped = training_dropout(b, x, call.real("p"));
  return Values{dropped.values, dropped.mask};
}

Datum lower_feature_dropout(Builder& b, const Call& call) {
  Value* x = call.tensor("input");
  return drops(call) ? mul(b, x, draw_factors(b, call)) : x;
}

// What is dropped takes SELU's limit, and an affine map restores mean and variance.
Datum lower_alpha_dropout(Builder& b, const Call& call) {
  constexpr double kLimit = 1.7580993408473766;
  Value* x = call.tensor("input");
  if (!drops(call)) return x;
  const double p = call.real("p");
  if (p == 1) return scaled(b, x, 0);
  const double gain = 1 / std::sqrt((kLimit * kLimit * p + 1) * (1 - p));
  Value* kept = scaled(b, draw_factors(b, call), gain * (1 - p));
  return shifted(b, mul(b, shifted(b, x, kLimit), kept), kLimit * gain * (p - 1));
}

}  // namespace

void register_dropout(Registry& registry) {
  registry.add("aten.dropout", lower_dropout);
  registry.add("aten.native_dropout", lower_native_dropout);
  registry.add("aten.feature_dropout", lower_feature_dropout);
  registry.add({"aten.alpha_dropout", "aten.feature_alpha_dropout"}, lower_alpha_dropout);
}

}  // namespace onnxsmith::aten
