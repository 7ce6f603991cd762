// To push a Transpose or a view through a node is to run that node on the tensor as it was before.
// Each value on the way gets a twin in that earlier layout; a relation says how the two differ.
#pragma once

#include <cstdint>
#include <optional>

#include "opt/layout/families.h"

namespace onnxsmith::opt::layout {

class Relation {
 public:
  /// That of a Transpose's or a view's output to its input.
  static std::optional<Relation> across(const Node& node);
  static std::optional<Relation> of_view(const Shape& twin, const Shape& value);

  bool operator==(const Relation&) const = default;

  int64_t rank() const { return static_cast<int64_t>(order_.size()); }
  int64_t twin_rank() const { return rank() - std::ssize(block_) + std::ssize(twin_block_); }
  bool is_identity() const;
  /// Whether the node is a Transpose or a view, as this is, and so merges with it.
  bool merges_with(const Node& node) const;
  /// Whether such a node turns a value into its twin.
  bool is_undone_by(const Node& node) const;

  /// Where an axis is in the twin, unless the view splits or merges it.
  std::optional<int64_t> twin_axis(int64_t axis) const;
  std::optional<Ints> twin_axes(const Ints& axes) const;
  /// Whether the last `count` axes are the twin's last ones too.
  bool keeps_last(int64_t count) const;
  /// The relation that remains when both lose axes that `twin_axis` knows.
  Relation without(const Ints& axes) const;

  /// The twin's shape for a value or for an operand that broadcasts against one.
  std::optional<Shape> twin_shape(const Shape& shape) const;
  /// Whether an operand broadcasts against twins as it is, as a scalar does.
  bool is_own_twin(const Value& operand) const;

  /// The twin of an operand that has a `twin_shape`.
  Value* make_twin(Builder& b, Value* operand) const;
  /// The value, from its twin.
  Value* restore(Builder& b, Value* twin, const Shape& shape) const;
  /// The output of a reader that merges with this, from the twin of its input.
  Value* read_through(Builder& b, Value* twin, const Node& reader) const;

 private:
  bool transposes() const { return block_.empty() && twin_block_.empty(); }

  /// The Transpose's; a view's is the identity.
  Ints order_;
  /// After `prefix_` axes, a view has made the axes `block_` of the twin's `twin_block_`.
  int64_t prefix_ = 0;
  Shape block_, twin_block_;
};

}  // namespace onnxsmith::opt::layout
