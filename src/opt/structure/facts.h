// Questions that several families ask about values and patches.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "opt/structure/families.h"

namespace onnxsmith::opt::structure {

std::optional<Ints> static_dims(const Value& value);

/// The number that every element is, also behind nodes that only repeat or move a constant.
std::optional<double> uniform_value(const Value* value);

/// Whether broadcasting with `other` leaves the shape of `x` as it is.
bool absorbs(const Value& x, const Value& other);

/// An output that is another value's twin needs an Identity, which took only tensors at first.
bool may_be_forwarded(const Value& value);

/// The nodes that nothing would need once the patch is applied, each before its inputs' producers.
/// A very long list is cut short.
std::vector<const Node*> dying_nodes(const Outcome& outcome);

/// Counts what a patch would change. Make it before building anything.
class NodeBalance {
 public:
  explicit NodeBalance(const Builder& b) : first_new_id_(b.model().node_count()) {}

  /// The nodes that were built since, and that the patch needs.
  std::vector<const Node*> added(const Outcome& outcome) const;
  /// How many fewer nodes there would be.
  int64_t saved(const Outcome& outcome) const;

 private:
  size_t first_new_id_;
};

}  // namespace onnxsmith::opt::structure
