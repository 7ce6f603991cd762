// What a Slice or a Gather keeps of one axis, in a form that applies to any tensor with that axis.
#pragma once

#include <optional>
#include <vector>

#include "ops/views.h"
#include "opt/arithmetic/span.h"

namespace onnxsmith::opt::arithmetic {

class Cut {
 public:
  /// One for each axis that the Slice or Gather shortens, and does not empty.
  static std::vector<Cut> all_of(const Node& node);
  /// `count` neighbouring positions from `first`.
  static Cut stretch(const Span& span, int64_t first, int64_t count);
  /// The stretch from the first to the last position that any of these keeps, if those are fixed.
  static std::optional<Cut> around(const std::vector<Cut>& cuts);

  /// Of the node's first input.
  const Span& span() const { return span_; }
  const Expr& count() const { return count_; }
  bool keeps_a_prefix() const;
  bool keeps_only_the_last() const;

  /// Cuts a tensor that has the axis as `span`. The rank stays.
  Value* apply(Builder& b, Value* x, const Span& span) const;
  /// The same cut of what `wider`, which `around` gave, has kept.
  Cut within(Builder& b, const Cut& wider) const;

 private:
  /// The first position and the one after the last, if they are the same in every run.
  std::optional<std::pair<int64_t, int64_t>> bounds() const;

  Span span_;
  Expr count_;
  /// Null for a range.
  Value* indices_ = nullptr;
  ops::SliceRange range_;
};

}  // namespace onnxsmith::opt::arithmetic
