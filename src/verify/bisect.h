// Optimization under a check: a rewrite that breaks the check is found, named and left out.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "ir/model.h"
#include "rewrite/driver.h"
#include "verify/compare.h"

namespace onnxsmith::verify {

/// Compares a legalized model with the truth. An `Error` from it counts as a difference.
using Check = std::function<Comparison(const ir::Model& candidate)>;

/// Rewrites that were left out.
struct Undone {
  /// Empty for all rounding rules together.
  std::string rule;
  /// As `ir::describe` gives it; empty for the rule at every node.
  std::string node;
  /// All of it, as a warning.
  std::string message;
};

struct Optimized {
  std::unique_ptr<ir::Model> model;
  rewrite::Journal journal;
  /// Of `model`. It differs only if the source does, with no rewrite at all.
  Comparison comparison;
  std::vector<Undone> undone;
};

/// Runs `opt::optimize` on copies of `source`, which is inferred, until one passes. The last call
/// of `check` is always on the model that is returned.
Optimized optimize_checked(const ir::Model& source, std::vector<rewrite::Rule> rules,
                           const Check& check, bool keep_refusals = false);

}  // namespace onnxsmith::verify
