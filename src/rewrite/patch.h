// Checking and applying what a rule returned.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "ir/model.h"
#include "rewrite/rule.h"

namespace onnxsmith::rewrite {

/// Taken before a rule runs, to tell afterwards what it has made.
struct Watermark {
  explicit Watermark(const ir::Model& model);

  size_t nodes;
  size_t values;
  uint64_t symbol;
};

/// Drops the replacements that would change nothing.
void drop_idle(std::vector<Replacement>& patch, const Watermark& mark);

/// Why the patch would break the graph; empty if it would not.
std::string_view find_fault(const std::vector<Replacement>& patch);

/// The nodes that the patch leaves unread, up to a few hundred.
std::vector<const ir::Node*> dying_nodes(const std::vector<Replacement>& patch);

/// Gives a new value the name of the one that it replaces, and what was known about that.
void hand_over(const Replacement& replacement, const Watermark& mark);

}  // namespace onnxsmith::rewrite
