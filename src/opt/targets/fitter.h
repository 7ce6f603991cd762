// The rules that rewrite what a table does not allow.
#pragma once

#include <memory>

#include "opt/targets/table.h"
#include "opt/vocabulary.h"

namespace onnxsmith::opt::targets {

/// Each replaces a node only by nodes that all fit, so they never undo each other.
Rules fitting_rules(const std::shared_ptr<const Table>& table,
                    const std::shared_ptr<Assumptions>& assumptions);

/// Common rules that tidy up beside those. They leave alone what would then no longer fit.
Rules tidying_rules(const std::shared_ptr<const Table>& table);

}  // namespace onnxsmith::opt::targets
