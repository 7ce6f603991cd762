// Whether a patch pays depends on which nodes have other readers, and on how the opset spells the
// new ones. So a rule builds its patch first, and a trial then counts what would come and go.
//
// The cost of a graph is its number of nodes, with small surcharges that break ties: for moving
// data where a view would do, and for arguments that are computed at run time.
#pragma once

#include <cstddef>

#include "opt/layout/families.h"

namespace onnxsmith::opt::layout {

class Trial {
 public:
  /// Start it before building anything.
  explicit Trial(const Builder& b) : model_(b.model()), first_new_(model_.node_count()) {}

  // These give the outcome back or refuse it. Neither lets the number of nodes rise.
  Outcome if_cheaper(Outcome outcome) const;
  /// Only for patches that make a node read from further upstream, which cannot go on for ever.
  Outcome unless_dearer(Outcome outcome) const;

 private:
  Outcome judge(Outcome outcome, int64_t most_added_cost) const;

  const ir::Model& model_;
  size_t first_new_;
};

inline Outcome refuse_as_no_gain() { return refuse("the graph would not get smaller"); }

}  // namespace onnxsmith::opt::layout
