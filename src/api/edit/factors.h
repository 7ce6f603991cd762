// Follows a freed size through reshapes whose targets were written for its old value.
//
// Each axis is a product of factors, from the outermost in. A reshape keeps their order and only
// groups them anew, and at the old sizes the target says how:
//
//   [batch, 12, 197, 64] -> [12, 197, 64]    with batch = 1 gives    [batch * 12, 197, 64]
#pragma once

#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "api/inputs.h"

namespace onnxsmith::api::editing {

class Factors {
 public:
  explicit Factors(std::span<const FreedAxis> freed);

  bool mentions_freed(const sym::Expr& size) const;
  bool is_batch(const sym::Expr& size) const;
  /// Whether `regroup` has merged a size that was 1 into another axis, which the target leaves
  /// open.
  bool merged_a_one() const { return merged_a_one_; }
  /// With the freed axes at their old sizes. Other symbols get large values that differ.
  int64_t old_size(const sym::Expr& size);
  /// From the outermost in.
  ir::Shape of(const sym::Expr& size) const;

  /// The shape that `input` takes for `target`, which holds old sizes and at most one -1. Nothing
  /// if it cannot be told. Remembers the factors of the new axes.
  std::optional<ir::Shape> regroup(const ir::Shape& input, Ints target);

 private:
  struct Factor {
    sym::Expr size;
    int64_t was = 0;
  };
  /// The outermost is last.
  using Stack = std::vector<Factor>;

  Stack stack_of(const ir::Shape& shape);
  static bool take(Stack& rest, int64_t needed, bool next_stretches, ir::Shape& group);

  std::span<const FreedAxis> freed_;
  bool merged_a_one_ = false;
  std::vector<sym::Binding> old_sizes_;
  std::vector<std::pair<sym::Expr, ir::Shape>> products_;
};

}  // namespace onnxsmith::api::editing
