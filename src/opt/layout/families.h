// The families of layout rules, and what they all share.
//
// No two undo each other, because each lowers the cost that `trial.h` defines, or keeps that cost
// and makes a node read from further upstream.
#pragma once

#include <cstddef>
#include <vector>

#include "emit/layout.h"
#include "ops/views.h"
#include "opt/vocabulary.h"

namespace onnxsmith::opt::layout {

void add_reshape_rules(Rules& rules);
void add_transpose_rules(Rules& rules);
void add_slice_rules(Rules& rules);
void add_concat_rules(Rules& rules);
void add_split_rules(Rules& rules);
void add_gather_rules(Rules& rules);
void add_broadcast_rules(Rules& rules);
void add_pad_rules(Rules& rules);
void add_reduction_rules(Rules& rules);
void add_push_rules(Rules& rules);

/// Rules look through at most this many readers or parts, so that they stay linear in the graph.
inline constexpr size_t kMostSiblings = 1024;

inline bool has_shape(const Value* value) { return value != nullptr && value->has_shape(); }

/// Whether the ranks of the first input and output are known. A malformed node's never are.
inline bool is_shaped(const Node& node) {
  return has_shape(node.input(0)) && has_shape(node.output());
}

/// The producer, if it is an `op` of known ranks.
inline Node* shaped_producer(const Value* value, Op op) {
  Node* node = value != nullptr ? value->producer(op) : nullptr;
  return node != nullptr && is_shaped(*node) ? node : nullptr;
}

/// Whether the value is a size or a list of sizes. The rules of shape arithmetic spell those.
inline bool holds_sizes(const Value* value) {
  return has_shape(value) && value->contents && value->rank() <= 1;
}

/// Replaces a node by its first input if their shapes are equal, for operators where that proves
/// it.
inline Outcome remove_if_shape_stays(Builder& /*b*/, Node& node) {
  if (!is_shaped(node) || node.input(0)->shape() != node.output()->shape()) return no_match();
  return replace(node, node.input(0));
}

/// Replaces values of any nodes, one by one.
inline Outcome replace_each(const Values& from, const Values& to) {
  Outcome outcome;
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i] != nullptr) outcome.patch.push_back({from[i], to.at(i)});
  }
  return outcome;
}

/// The `axis` attribute of a shaped Concat or Gather, not negative.
inline int64_t axis_of(const Node& node) {
  return ops::normalize_axis(node.attributes.integer("axis", 0), node.input(0)->rank());
}

}  // namespace onnxsmith::opt::layout
