#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/model.h"
#include "rewrite/rule.h"

namespace onnxsmith::rewrite {

/// A rule at a node.
struct Site {
  std::string_view rule;
  /// `ir::Node::lineage`
  size_t lineage = 0;
  bool operator==(const Site&) const = default;
};

struct Step {
  Site site;
  Exactness exactness = Exactness::Exact;
  /// The node's id in the rewritten model, where `ir::describe` still works after its removal.
  size_t node = 0;
};

struct Refusal {
  std::string_view rule;
  size_t node = 0;
  std::string reason;
};

/// The limits and the record of one rewriting, across its phases. The same model, rules and limits
/// always give the same steps, so a replay with a limit or a denial finds and undoes a faulty one.
struct Journal {
  /// No patch is applied once there are this many steps.
  std::optional<size_t> step_limit;
  std::vector<Site> denied;
  bool keep_refusals = false;

  std::vector<Step> steps;
  /// The latest for each rule and node. The node may have been removed since.
  std::vector<Refusal> refusals;
};

/// Applies the rules to the main graph and its subgraphs until none matches, trying them at a node
/// in the order given. It keeps types inferred, and removes dead nodes. The model must be inferred.
void run(ir::Model& model, std::span<const Rule> rules, Journal& journal);

}  // namespace onnxsmith::rewrite
