// Stretches of an axis, whether a Slice or a Split cuts them or a Concat joins them.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "opt/layout/families.h"

namespace onnxsmith::opt::layout {

/// Exporters write "to the end" as any huge number. No tensor has an axis this long.
inline bool is_open_end(int64_t end) { return end >= emit::kToEnd / 2; }

/// The ranges of a Slice of known ranks, without those that keep their whole axis.
std::optional<std::vector<ops::SliceRange>> cutting_ranges(const Node& slice);

/// `count` neighbouring elements along an axis of `source`, from `start`. All lie inside it.
struct Piece {
  Value* source = nullptr;
  int64_t axis = 0;
  Expr start, count;

  Expr end() const { return start + count; }
  /// With constant bounds where it can, by counting from the end.
  ops::SliceRange range() const;
  Value* build(Builder& b) const;
};

/// What a range with step 1 cuts from `x`.
Piece piece_of(Value* x, const ops::SliceRange& range);
/// The value as a piece, if it is an output of a Split, or a Slice with step 1 along one axis.
std::optional<Piece> as_piece(const Value* value);

/// The producer, if it is a Concat along `axis` whose parts are few and have known ranks.
Node* concat_producer(const Value* value, int64_t axis);

/// The same elements, as a piece of the part that they lie in, if `piece` is of such a Concat.
std::optional<Piece> within_one_part(const Piece& piece);
/// The same, or else as the whole of a new Concat of the parts that they consist of.
std::optional<Piece> within_fewer_parts(Builder& b, const Piece& piece);

}  // namespace onnxsmith::opt::layout
