// `cond`, `while_loop`, `scan` and `map` as If, Loop and Scan nodes.
#pragma once

#include <functional>
#include <string_view>

#include "aten/call.h"
#include "aten/plan.h"

namespace onnxsmith::aten {

/// Writes the nodes of a block that changes none of its parameters, and gives its results.
using BlockRunner = std::function<Datum::List(Builder&, const Plan&, const Datum::List&)>;

bool is_control_flow(std::string_view target);
/// `arguments` are those of the instruction that are no blocks.
Datum::List lower_control_flow(Builder& b, const Step& step, const Datum::List& arguments,
                               const BlockRunner& run);

}  // namespace onnxsmith::aten
