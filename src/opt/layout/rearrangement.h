// A view (Reshape, Flatten, Squeeze or Unsqueeze) changes the shape but not the order of elements.
// Most chains of views and Transposes are one view, one Transpose and one view, or less.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "opt/layout/families.h"

namespace onnxsmith::opt::layout {

inline std::vector<Op> view_ops() { return {Op::Reshape, Op::Flatten, Op::Squeeze, Op::Unsqueeze}; }
bool is_view(const Node& node);
/// The producer, if it is a view of known ranks.
Node* view_producer(const Value* value);
/// The node of the value's one use, if it is a view of it with known ranks.
Node* only_view_reader(const Value* value);

/// `x` with another shape, by the plainest view. If `x` is a view itself, this reads its source.
/// Throws `Unsupported` if no view gives that shape at every size.
Value* view_as(Builder& b, Value* x, const Shape& shape);

/// Element i of the result is `items[order[i]]`, as in Transpose.
template <typename T>
std::vector<T> permuted(const std::vector<T>& items, const Ints& order) {
  std::vector<T> result;
  for (const int64_t index : order) result.push_back(items.at(index));
  return result;
}
Ints inverse_order(const Ints& order);

/// Whether Transpose by `order` leaves the elements in their order, by moving only axes of size 1.
bool moves_only_ones(const Shape& shape, const Ints& order);

/// What a chain does to a tensor. The elements are cut into runs of axes that stay together:
///
///   [n, 6, 4]  view [n, 2, 3, 4]  Transpose <3, 0, 1, 2>    runs (6n)(4), which end as (4)(6n)
class Rearrangement {
 public:
  explicit Rearrangement(Value* source) : source_(source), shape_(source->shape()) {}

  void view(Shape shape) { shape_ = std::move(shape); }
  /// False if the axes cut across the runs so far, as those of [2, 3] do across (3)(2).
  [[nodiscard]] bool transpose(const Ints& order);

  bool moves_elements() const { return runs_.size() > 1; }
  /// How many nodes `build` writes, without those that compute sizes.
  int64_t node_count() const;
  Value* build(Builder& b) const;

 private:
  struct Run {
    Expr size;
    /// Its rank among the runs in the source.
    int64_t place = 0;
  };

  /// View as `shape`, Transpose by `order`, view as the result.
  struct Plan {
    Shape shape;
    Ints order;
  };

  void split_run(size_t index, const Expr& outer, const Expr& inner);
  void join_runs();
  Plan plan() const;

  Value* source_;
  Shape shape_;
  /// In the order of the result.
  std::vector<Run> runs_;
};

/// A way to read a value as a rearrangement of one further upstream.
struct Chain {
  Rearrangement rearrangement;
  int64_t length = 0;
  /// How many of its nodes, and of its Transposes, go once the value itself is not needed.
  int64_t freed = 0;
  int64_t freed_transposes = 0;
};

/// The chains that end in a value of known rank, from the empty one to the longest that is short.
std::vector<Chain> chains_to(Value* value);

/// Tensors that meet along `axis` are viewed in other shapes. This is the axis along which the
/// views meet to give the same elements, if there is one; one of constant sizes is preferred.
std::optional<int64_t> seam_of_views(std::span<const Shape> parts, int64_t axis,
                                     std::span<const Shape> views);

}  // namespace onnxsmith::opt::layout
