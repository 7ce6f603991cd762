#include "aten/lowerings/nn/common.h"
#include "aten/lowerings/nn/families.h"
#include "base/error.h"
#include "emit/array.h"
#include "emit/floats.h"

namespace onnxsmith::aten {
namespace {

using emit::Array;

Array followed_by(const Array& vector, const emit::Operand& last) {
  return vector.append(vector.like(last).unsqueeze({0}), 0);
}

Datum lower_one_hot(Builder& b, const Call& call) {
  const Array x(b, call.tensor("self"));
  Expr classes = call.size("num_classes", -1);
  if (classes == -1) classes = as_integer(x.flatten().reduce(Op::ReduceMax, {0}) + 1);
  return x.unsqueeze({-1}).equals(x.with(iota(b, classes))).to(DType::Int64);
}

// Every bag is filled up to the size of the largest, so their number and sizes may be dynamic.
Datum lower_embedding_bag(Builder& b, const Call& call) {
  constexpr int64_t kMean = 1;
  constexpr int64_t kMax = 2;
  const Array table(b, call.tensor("weight"));
  require_rank(table.value(), 2, 2);
  require_rank(call.tensor("offsets"), 1, 1);
  const Array indices = Array(b, call.tensor("indices")).flatten().to(DType::Int64);
  const Expr& count = indices.dim(0);
  Array bounds = Array(b, call.tensor("offsets")).to(DType::Int64);
  if (!call.flag("include_last_offset", false)) bounds = followed_by(bounds, count);
  const Array starts = bounds.slice(0, 0, -1);
  const Array ends = bounds.slice(0, 1, INT64_MAX);
  const Expr largest = as_integer(followed_by(ends - starts, 1).reduce(Op::ReduceMax, {0}));

  const Array places = starts.unsqueeze({1}) + starts.with(iota(b, largest));
  Array counted = places < ends.unsqueeze({1});
  const Array slots = where(counted, places, count);
  const Array members = followed_by(indices, 0).gather(0, slots);
  // The underscored operators say "none" with -1; the public one counts from the end.
  const int64_t padding = call.integer("padding_idx", -1);
  if (padding >= 0 || (call.has("padding_idx") && !is_named(call, "._"))) {
    counted = counted & members.differs(padding < 0 ? table.dim(0) + padding : padding);
  }

  Array rows = table.gather(0, members).precise();
  if (Value* factors = call.optional_tensor("per_sample_weights")) {
    rows = rows *
           followed_by(Array(b, factors).flatten().precise(), 0).gather(0, slots).unsqueeze({2});
  }
  const int64_t mode = call.integer("mode", 0);
  const Array sizes = counted.to(rows.dtype()).sum({1}, true);
  rows = where(counted.unsqueeze({2}), rows, mode == kMax ? -emit::kInfinite : 0);
  Array bags = mode == kMax ? where(sizes > 0, rows.reduce(Op::ReduceMax, {1}), 0) : rows.sum({1});
  if (mode == kMean) bags = bags / maximum(sizes, 1);
  // The other results are for the backward pass.
  return Values{bags.to(table.dtype()).value(), nullptr, nullptr, nullptr};
}

}  // namespace

void register_embeddings(Registry& registry) {
  registry.add("aten.one_hot", lower_one_hot);
  registry.add({"aten.embedding_bag", "aten._embedding_bag", "aten._embedding_bag_forward_only"},
               lower_embedding_bag);
}

}  // namespace onnxsmith::aten
