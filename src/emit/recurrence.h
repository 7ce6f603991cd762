#pragma once

#include <functional>

#include "emit/builder.h"

namespace onnxsmith::emit {

/// Gives the new states, which keep their shapes, from the old ones and one slice of each sequence.
using RecurrenceStep =
    std::function<Values(Builder& b, const Values& states, const Values& slices)>;

struct Recurrence {
  Values final_states;
  /// The first state after each step, in the order of the sequences.
  Value* history = nullptr;
};

/// Runs `step` along the first axis of the sequences, as a Scan. It may read outer values.
Recurrence recur(Builder& b, const Values& states, const Values& sequences, bool backwards,
                 const RecurrenceStep& step);

}  // namespace onnxsmith::emit
