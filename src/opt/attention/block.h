// The attention recognizer. A block computes, for each batch entry and head,
//
//   softmax(scale * query key^T, masked) value
//
// A rule that writes a fused operator has `block_roots()` as its roots, and reads:
//
//   const auto [block, refusal] = recognize(node);
//   if (!block) return refuse(refusal);  // an empty reason is no match
//   Value* result = ...(block->query.by_token(b), ...);
//   return block->replace_by_token(b, result);
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "opt/attention/view.h"

namespace onnxsmith::opt::attention {

/// Turns [batch, heads, length, size] into [batch, length, heads, size], and back.
inline const Ints kByToken = {0, 2, 1, 3};

/// input * weight + bias, with constant parameters.
struct Projection {
  /// [batch, length, width]. Two projections of the same tokens have equal inputs.
  View input;
  /// [width, heads * size]: these columns alone, also where the graph has packed them with others.
  Tensor weight;
  /// [heads * size]
  std::optional<Tensor> bias;
  /// The MatMul or Gemm.
  Node* product = nullptr;
  /// Nothing but the block reads the product, so writing it anew computes nothing twice.
  bool is_private = false;

  /// With the weight and the bias multiplied.
  Projection scaled(double factor) const;
};

/// The queries, keys or values of a block.
struct Heads {
  /// [batch, heads, length, size]. A head that several query heads share is there once.
  View view;
  int64_t count = 0;
  int64_t size = 0;
  Expr length;
  /// Present if the view is nothing but a projection's result.
  std::optional<Projection> projection;

  /// [batch, heads, length, size]
  Value* by_head(Builder& b) const;
  /// [batch, length, heads, size]
  Value* by_token(Builder& b) const;
  /// [batch, length, heads * size]
  Value* merged(Builder& b) const;
  /// Whether the last two need no Transpose.
  bool lies_by_token() const;
  /// With each head there `times` times in a row.
  Heads repeated(int64_t times) const;
};

/// A step that changes the scores, after they are scaled.
struct Mask {
  enum class Kind : uint8_t { Add, FillWhereTrue, FillWhereFalse, AtLeast };
  Kind kind = Kind::Add;
  /// [batch, heads, queries, keys], with size 1 along the axes that do not matter.
  View view;
  /// What an addend is multiplied by, what is filled in, or the floor, which has no view.
  double number = 1;
};

struct Block {
  Expr batch;
  Heads query, key, value;
  /// Every constant factor between the views and the scores. It is positive.
  double scale = 1;
  /// In order. Position biases are among them.
  std::vector<Mask> masks;
  /// Query i sees the keys up to i.
  bool causal = false;
  /// A row of scores that is all minus infinity gives zeros, not NaN.
  bool zeroes_dead_rows = false;
  /// [batch, heads, queries, 1], with size 1 as in a mask. The patch multiplies the result by them.
  std::vector<View> row_factors;
  /// The value that the block computes: [batch, heads, queries, value size], viewed as
  /// `result_shape` and transposed by `result_order`.
  Value* output = nullptr;
  Shape result_shape;
  Ints result_order;
  /// Null if the block is one operator.
  Node* softmax = nullptr;

  DType dtype() const { return output->dtype(); }
  bool is_masked() const { return causal || !masks.empty(); }

  /// `factor` broadcasts to [batch, heads, queries, 1].
  void add_row_factor(Value* factor);
  /// The same block with one query head for each key head: those that share one become further
  /// queries of it.
  std::optional<Block> with_groups_as_queries() const;

  /// The patch, given the result as [batch, queries, heads, size], with the last two merged or not.
  Outcome replace_by_token(Builder& b, Value* result) const;
  /// The same, given it as [batch, heads, queries, size].
  Outcome replace_by_head(Builder& b, Value* result) const;
};

struct Recognized {
  std::optional<Block> block;
  /// Why a near match is none.
  std::string_view refusal;
};

/// The operators in which a block can end.
std::vector<Op> block_roots();
/// The block that ends in `root`: the product with the values, or an attention operator.
Recognized recognize(Node& root);

/// Whether all are projections of the same tokens.
bool share_input(std::span<const Heads> parts);
/// The parameters of projections side by side. The bias has zeros for a part that has none.
Tensor joined_weights(std::span<const Heads> parts);
Tensor joined_biases(std::span<const Heads> parts);
/// One MatMul for parts that share their input and have equal heads:
/// [batch, length, heads, parts, size].
Value* pack_by_head(Builder& b, std::span<const Heads> parts);

}  // namespace onnxsmith::opt::attention
