#include "emit/attention.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "emit/floats.h"
#include "emit/layout.h"
#include "ops/composites.h"

namespace onnxsmith::emit {
namespace {

// A bound that no element of `x` is below, from the constants and choices that it is made of. It
// looks at no more than `budget` values.
double bound_below(const Value* x, int& budget) {
  if (x->dtype() == DType::Bool) return 0;
  if (const Tensor* constant = x->constant()) {
    const std::vector<double> values = constant->to_doubles();
    return values.empty() ? 0 : *std::min_element(values.begin(), values.end());
  }
  if (is_integer(x->dtype())) return lowest(x->dtype());
  const ir::Node* node = x->producer();
  if (node == nullptr || --budget < 0) return -kInfinite;
  const auto input = [&](size_t index) { return bound_below(node->input(index), budget); };
  // What lies less than half a step below the lowest value rounds back to it.
  const auto rounded = [&](double bound) {
    const double limit = lowest(x->dtype());
    return bound < limit * (1 + epsilon(x->dtype()) / 8) ? -kInfinite : std::max(bound, limit);
  };
  switch (node->op()) {
    case Op::Expand:
    case Op::Gather:
    case Op::Identity:
    case Op::Reshape:
    case Op::Slice:
    case Op::Squeeze:
    case Op::Tile:
    case Op::Transpose:
    case Op::Unsqueeze:
      return input(0);
    case Op::Sigmoid:
      return 0;
    case Op::Cast:
      return rounded(input(0));
    case Op::Add:
      return rounded(input(0) + input(1));
    case Op::Where:
      return std::min(input(1), input(2));
    default:
      return -kInfinite;
  }
}

// Whether a constant mask leaves something to attend to in each row.
bool has_only_live_rows(const Value* mask) {
  const Tensor* constant = mask->constant();
  if (constant == nullptr || constant->rank() == 0) return false;
  const double blocked = mask->dtype() == DType::Bool ? 0 : -kInfinite;
  const std::vector<double> values = constant->to_doubles();
  const int64_t width = constant->dims().back();
  for (auto row = values.begin(); row != values.end(); row += width) {
    if (std::count(row, row + width, blocked) == width) return false;
  }
  return true;
}

// True where a key comes after the query. Both count from the start, whatever their lengths.
Value* future_keys(Builder& b, const Attention& a) {
  return greater(b, iota(b, a.key->dim(-2)), unsqueeze(b, iota(b, a.query->dim(-2)), {1}));
}

// The query is smaller than the scores, and scaling it keeps half-precision products in range.
Value* scaled_query(Builder& b, const Attention& a) {
  if (a.scale != nullptr) {
    return ops::constant_scalar(a.scale) == 1 ? a.query : mul(b, a.query, a.scale);
  }
  const Expr& width = a.query->dim(-1);
  if (const auto known = width.constant()) {
    return scaled(b, a.query, 1 / std::sqrt(std::max<double>(*known, 1)));
  }
  return div(b, a.query, b.op(Op::Sqrt, {b.integer(width, a.query->dtype())}));
}

AttentionWeights weigh(Builder& b, Value* query, Value* transposed_key, const AttentionBias& bias) {
  Value* scores = b.op(Op::MatMul, {query, transposed_key});
  if (bias.addend != nullptr) scores = add(b, scores, bias.addend);
  return {scores, softmax(b, Op::Softmax, scores, -1), bias.live_rows};
}

// The number of query heads that share a key head, unless broadcasting takes care of it.
std::optional<Expr> group_size(const Attention& a) {
  if (a.query->rank() < 3 || a.key->rank() < 3) return std::nullopt;
  const Expr& shared = a.key->dim(-3);
  if (shared == 1) return std::nullopt;
  auto size = sym::exact_div(a.query->dim(-3), shared);
  return size && *size != 1 ? size : std::nullopt;
}

// Gives each group an axis of its own, along which keys and values broadcast without a copy.
Value* grouped_attention(Builder& b, const Attention& a, const Expr& group, const Shape& result) {
  const auto by_group = [&](Value* x) {
    if (x == nullptr || x->rank() < 3) return x;
    if (x->dim(-3) == 1) return unsqueeze(b, x, {-3});
    Shape shape = x->shape();
    shape[shape.size() - 3] = group;
    shape.insert(shape.end() - 3, a.key->dim(-3));
    return reshape(b, x, shape);
  };
  const AttentionBias bias = additive_bias(b, a);
  Value* query = by_group(scaled_query(b, a));
  Value* key = unsqueeze(b, swap_axes(b, a.key, -1, -2), {-3});
  Value* addend = by_group(bias.addend);
  const AttentionWeights weighed = weigh(b, query, key, {addend, by_group(bias.live_rows)});
  Value* mixed = b.op(Op::MatMul, {weighed.weights, unsqueeze(b, a.value, {-3})});
  return reshape(b, weighed.without_dead_rows(b, mixed), result);
}

bool fits_native_operator(const Builder& b, const Attention& a) {
  if (!b.supports(Op::Attention, a.query->dtype())) return false;
  if (a.query->rank() != 4 || a.key->rank() != 4 || a.value->rank() != 4) return false;
  if (a.key->dim(0) != a.query->dim(0) || a.value->dim(0) != a.query->dim(0)) return false;
  if (a.key->dim(1) != a.value->dim(1)) return false;
  if (!sym::exact_div(a.query->dim(1), a.key->dim(1))) return false;
  return a.scale == nullptr || ops::constant_scalar(a.scale).value_or(0) > 0;
}

Value* native_attention(Builder& b, const Attention& a) {
  Values inputs = {a.query, a.key, a.value};
  if (a.mask != nullptr) inputs.push_back(native_mask(b, a));
  Attributes attributes;
  if (a.causal) attributes.set("is_causal", 1);
  if (a.scale != nullptr) {
    attributes.set("scale", static_cast<float>(*ops::constant_scalar(a.scale)));
  }
  return b.op(Op::Attention, inputs, std::move(attributes));
}

}  // namespace

double lower_bound(const Value* x) {
  int budget = 32;
  return bound_below(x, budget);
}

AttentionBias additive_bias(Builder& b, const Attention& a) {
  const DType dtype = a.query->dtype();
  const auto number = [&](double value) { return b.scalar(value, dtype); };
  if (a.mask == nullptr) {
    if (!a.causal) return {};
    return {where(b, future_keys(b, a), number(-kInfinite), number(0))};
  }

  Value* mask = a.mask;
  while (const ir::Node* expansion = mask->producer(Op::Expand)) mask = expansion->input(0);
  if (mask->rank() == 0) mask = unsqueeze(b, mask, {0});
  if (mask->dtype() == DType::Bool) {
    if (a.causal) mask = b.op(Op::And, {mask, logical_not(b, future_keys(b, a))});
    if (has_only_live_rows(mask)) return {where(b, mask, number(0), number(-kInfinite))};
    Value* live = reduce(b, Op::ReduceMax, cast(b, mask, dtype), {-1}, true);
    Value* blocked = b.op(Op::Log, {one_minus(b, live)});
    return {where(b, mask, number(0), blocked), live};
  }

  const bool finite = lower_bound(mask) > -kInfinite;
  if (a.causal) mask = where(b, future_keys(b, a), number(-kInfinite), mask);
  if (finite || has_only_live_rows(mask)) return {mask};
  Value* dead = less(b, reduce(b, Op::ReduceMax, mask, {-1}, true), number(lowest(dtype)));
  return {where(b, dead, number(0), mask), where(b, dead, number(0), number(1))};
}

Value* with_full_rows(Builder& b, Value* mask, const Attention& a) {
  Shape shape = mask->shape();
  shape.resize(std::max<int64_t>(mask->rank() - 2, 0));
  shape.insert(shape.end(), {a.query->dim(-2), a.key->dim(-2)});
  return expand(b, mask, shape);
}

Value* native_mask(Builder& b, const Attention& a) {
  Value* mask = a.mask;
  const DType dtype = mask->dtype();
  // Before opset 25, ONNX Runtime gives zeros for a row that is all the lowest finite value, where
  // PyTorch gives the mean. A value just above it has PyTorch's effect.
  if (dtype != DType::Bool && b.opset() < 25 && lower_bound(mask) <= lowest(dtype)) {
    Value* at_limit = equal(b, mask, b.scalar(lowest(dtype), dtype));
    mask = where(b, at_limit, b.scalar(lowest(dtype) * (1 - epsilon(dtype)), dtype), mask);
  }
  return with_full_rows(b, mask, a);
}

Value* attention(Builder& b, const Attention& operands) {
  const Values inputs = {operands.query, operands.key, operands.value, operands.mask,
                         operands.scale};
  return b.op(Op::CompositeAttention, inputs, {{"causal", operands.causal ? 1 : 0}});
}

Value* expand_attention(Builder& b, const ir::Node& node) {
  const Attention a = {.query = node.input(0),
                       .key = node.input(1),
                       .value = node.input(2),
                       .mask = node.input(ops::kAttentionMaskInput),
                       .scale = node.input(ops::kAttentionScaleInput),
                       .causal = node.attributes.integer("causal", 0) != 0};
  if (fits_native_operator(b, a)) return native_attention(b, a);
  if (const auto group = group_size(a)) {
    return grouped_attention(b, a, *group, node.output()->shape());
  }
  const AttentionWeights weighed = attention_weights(b, a);
  return weighed.without_dead_rows(b, b.op(Op::MatMul, {weighed.weights, a.value}));
}

Value* AttentionWeights::without_dead_rows(Builder& b, Value* x) const {
  return live_rows != nullptr ? mul(b, x, live_rows) : x;
}

AttentionWeights attention_weights(Builder& b, const Attention& operands) {
  const AttentionBias bias = additive_bias(b, operands);
  Value* query = scaled_query(b, operands);
  return weigh(b, query, swap_axes(b, operands.key, -1, -2), bias);
}

}  // namespace onnxsmith::emit
