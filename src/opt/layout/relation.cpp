#include "opt/layout/relation.h"

#include <algorithm>

#include "ops/arguments.h"
#include "opt/layout/broadcasts.h"
#include "opt/layout/rearrangement.h"
#include "tensor/recipes.h"

namespace onnxsmith::opt::layout {

std::optional<Relation> Relation::across(const Node& node) {
  if (!is_shaped(node)) return std::nullopt;
  if (is_view(node)) return of_view(node.input(0)->shape(), node.output()->shape());
  const auto order = ops::permutation(node);
  if (!order) return std::nullopt;
  Relation relation;
  relation.order_ = *order;
  return relation;
}

std::optional<Relation> Relation::of_view(const Shape& twin, const Shape& value) {
  Relation relation;
  // The last axes are matched first, as most operators work along those.
  const auto ends = std::mismatch(twin.rbegin(), twin.rend(), value.rbegin(), value.rend());
  const auto twin_end = ends.first.base();
  const auto value_end = ends.second.base();
  const auto starts = std::mismatch(twin.begin(), twin_end, value.begin(), value_end);
  relation.order_ = ops::all_axes(std::ssize(value));
  relation.prefix_ = starts.first - twin.begin();
  relation.twin_block_.assign(starts.first, twin_end);
  relation.block_.assign(starts.second, value_end);
  if (sym::product(relation.block_) != sym::product(relation.twin_block_)) return std::nullopt;
  return relation;
}

bool Relation::is_identity() const {
  return transposes() && std::is_sorted(order_.begin(), order_.end());
}

bool Relation::merges_with(const Node& node) const {
  return is_shaped(node) && (transposes() ? ops::permutation(node).has_value() : is_view(node));
}

bool Relation::is_undone_by(const Node& node) const {
  if (transposes()) return ops::permutation(node) == inverse_order(order_);
  return twin_shape(node.input(0)->shape()) == node.output()->shape();
}

std::optional<int64_t> Relation::twin_axis(int64_t axis) const {
  const int64_t moved = order_.at(axis);
  if (moved < prefix_) return moved;
  if (moved < prefix_ + std::ssize(block_)) return std::nullopt;
  return moved + twin_rank() - rank();
}

std::optional<Ints> Relation::twin_axes(const Ints& axes) const {
  Ints twins;
  for (const int64_t axis : axes) {
    const auto twin = twin_axis(axis);
    if (!twin) return std::nullopt;
    twins.push_back(*twin);
  }
  return twins;
}

bool Relation::keeps_last(int64_t count) const {
  for (int64_t i = 1; i <= count; ++i) {
    if (i > rank() || twin_axis(rank() - i) != twin_rank() - i) return false;
  }
  return true;
}

Relation Relation::without(const Ints& axes) const {
  const Ints lost = permuted(order_, axes);
  const auto lost_before = [&](int64_t axis) {
    return std::count_if(lost.begin(), lost.end(), [&](int64_t other) { return other < axis; });
  };
  Relation rest = *this;
  rest.prefix_ -= lost_before(prefix_);
  rest.order_.clear();
  for (const int64_t axis : order_) {
    if (std::find(lost.begin(), lost.end(), axis) != lost.end()) continue;
    rest.order_.push_back(axis - lost_before(axis));
  }
  return rest;
}

std::optional<Shape> Relation::twin_shape(const Shape& shape) const {
  if (std::ssize(shape) > rank()) return std::nullopt;
  Shape twin = with_rank(shape, rank());
  if (transposes()) return permuted(twin, inverse_order(order_));

  const auto first = twin.begin() + prefix_;
  const auto last = first + std::ssize(block_);
  const bool repeats = std::count(first, last, Expr(1)) == last - first;
  if (!repeats && !std::equal(first, last, block_.begin())) return std::nullopt;
  const Shape block = repeats ? Shape(twin_block_.size(), 1) : twin_block_;
  twin.insert(twin.erase(first, last), block.begin(), block.end());
  return twin;
}

bool Relation::is_own_twin(const Value& operand) const {
  if (operand.rank() > std::min(rank(), twin_rank())) return false;
  return twin_shape(operand.shape()) == with_rank(operand.shape(), twin_rank()) &&
         moves_only_ones(with_rank(operand.shape(), rank()), inverse_order(order_));
}

Value* Relation::make_twin(Builder& b, Value* operand) const {
  const Shape shape = *twin_shape(operand->shape());
  const Shape padded = with_rank(operand->shape(), rank());
  const Ints back = inverse_order(order_);
  const bool reorders = !moves_only_ones(padded, back);
  if (const Tensor* constant = operand->constant()) {
    Tensor twin = *constant;
    if (reorders) twin = tensor::permute(tensor::reshape(twin, *sym::constants(padded)), back);
    return b.constant(tensor::reshape(twin, *sym::constants(shape)));
  }
  const Node* producer = shaped_producer(operand, Op::Transpose);
  if (producer != nullptr && merges_with(*producer) && operand->rank() == rank()) {
    return emit::transpose(b, producer->input(0), permuted(*ops::permutation(*producer), back));
  }
  return reorders ? emit::transpose(b, view_as(b, operand, padded), back)
                  : view_as(b, operand, shape);
}

Value* Relation::restore(Builder& b, Value* twin, const Shape& shape) const {
  return transposes() ? emit::transpose(b, twin, order_) : view_as(b, twin, shape);
}

Value* Relation::read_through(Builder& b, Value* twin, const Node& reader) const {
  if (!transposes()) return view_as(b, twin, reader.output()->shape());
  return emit::transpose(b, twin, permuted(order_, *ops::permutation(reader)));
}

}  // namespace onnxsmith::opt::layout
