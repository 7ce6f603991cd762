// A key-value cache: the keys and values that an operator reads are earlier ones with new ones
// appended, and are read again outside it.
#pragma once

#include <optional>

#include "opt/vocabulary.h"

namespace onnxsmith::opt::attention {

/// All are [batch, heads, length, size].
struct Cached {
  Value* past = nullptr;
  Value* fresh = nullptr;
  Value* present = nullptr;
};

struct Cache {
  Cached key, value;

  /// The patch, given the result, the present keys and the present values.
  Outcome replace(const Node& reader, const Values& outputs) const;
};

/// That of a node with one output, whose first inputs are queries, keys and values.
std::optional<Cache> find_cache(const Node& reader);

}  // namespace onnxsmith::opt::attention
