#include "opt/layout/pieces.h"

#include <algorithm>

namespace onnxsmith::opt::layout {
namespace {

Expr from_either_end(const Expr& position, const Expr& size) {
  const Expr from_end = position - size;
  const bool counts_back = !position.is_constant() && from_end.constant().value_or(0) < 0;
  return counts_back ? from_end : position;
}

/// Where each part of a Concat starts, and where the last one ends.
Shape part_offsets(const Node& concat, int64_t axis) {
  Shape offsets = {0};
  for (const Value* part : concat.inputs()) offsets.push_back(offsets.back() + part->dim(axis));
  return offsets;
}

}  // namespace

std::optional<std::vector<ops::SliceRange>> cutting_ranges(const Node& slice) {
  auto ranges = is_shaped(slice) ? ops::slice_ranges(slice) : std::nullopt;
  if (!ranges) return std::nullopt;
  std::erase_if(*ranges, [&](const ops::SliceRange& range) {
    const Expr& size = slice.input(0)->dim(range.axis);
    return (range.step == 1 || size == 1) && ops::pick(range, size).count == size;
  });
  return ranges;
}

ops::SliceRange Piece::range() const {
  const Expr& size = source->dim(axis);
  return {.axis = axis,
          .start = from_either_end(start, size),
          .end = end() == size ? emit::kToEnd : from_either_end(end(), size)};
}

Value* Piece::build(Builder& b) const {
  const ops::SliceRange cut = range();
  return emit::slice(b, source, {&cut, 1});
}

Piece piece_of(Value* x, const ops::SliceRange& range) {
  const Expr& size = x->dim(range.axis);
  const auto [start, count] = ops::pick(range, size);
  return {x, range.axis, sym::min(start, size), count};
}

std::optional<Piece> as_piece(const Value* value) {
  if (const Node* split = shaped_producer(value, Op::Split)) {
    const auto parts =
        split->outputs().size() <= kMostSiblings ? ops::as_split(*split) : std::nullopt;
    if (!parts) return std::nullopt;
    Expr start = 0;
    for (size_t i = 0; i < value->index(); ++i) start = start + parts->sizes.at(i);
    return Piece{split->input(0), parts->axis, start, parts->sizes.at(value->index())};
  }
  const Node* slice = shaped_producer(value, Op::Slice);
  const auto ranges = slice != nullptr ? cutting_ranges(*slice) : std::nullopt;
  if (!ranges || ranges->size() != 1 || ranges->front().step != 1) return std::nullopt;
  return piece_of(slice->input(0), ranges->front());
}

Node* concat_producer(const Value* value, int64_t axis) {
  Node* concat = shaped_producer(value, Op::Concat);
  if (concat == nullptr || axis_of(*concat) != axis) return nullptr;
  const Values& parts = concat->inputs();
  const bool readable =
      parts.size() <= kMostSiblings && std::all_of(parts.begin(), parts.end(), has_shape);
  return readable ? concat : nullptr;
}

std::optional<Piece> within_one_part(const Piece& piece) {
  const Node* concat = concat_producer(piece.source, piece.axis);
  if (concat == nullptr) return std::nullopt;
  const Shape offsets = part_offsets(*concat, piece.axis);
  const Expr end = piece.end();
  for (size_t i = 0; i < concat->inputs().size(); ++i) {
    if (sym::known_at_most(end, offsets[i + 1]) && sym::known_at_most(offsets[i], piece.start)) {
      return Piece{concat->input(i), piece.axis, piece.start - offsets[i], piece.count};
    }
  }
  return std::nullopt;
}

std::optional<Piece> within_fewer_parts(Builder& b, const Piece& piece) {
  if (auto inside = within_one_part(piece)) return inside;
  const Node* concat = concat_producer(piece.source, piece.axis);
  if (concat == nullptr) return std::nullopt;
  const Shape offsets = part_offsets(*concat, piece.axis);
  const auto first = std::find(offsets.begin(), offsets.end(), piece.start);
  const auto last = std::find(first, offsets.end(), piece.end());
  if (last == offsets.end() || last == first) return std::nullopt;
  const auto parts = concat->inputs().begin();
  const Values chosen(parts + (first - offsets.begin()), parts + (last - offsets.begin()));
  return Piece{emit::concat(b, chosen, piece.axis), piece.axis, 0, piece.count};
}

}  // namespace onnxsmith::opt::layout
