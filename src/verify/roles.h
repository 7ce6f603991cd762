// What a graph does with each of its inputs, and so which values are valid there. It follows the
// data, never the names.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/graph.h"

namespace onnxsmith::verify {

struct Role {
  /// Of several uses, the last one here decides.
  enum class Kind : uint8_t {
    Data,
    /// Goes into a size or an index by way of arithmetic.
    Steering,
    /// A count, a step or a divisor.
    Positive,
    Mask,
    /// From 1 up to `limits`.
    Length,
    /// From 0 to below `limits`.
    Index,
    /// A shape, axes or split sizes.
    Exact,
  };

  Kind kind = Kind::Data;
  /// The least of them counts.
  ir::Shape limits;
  /// The elements, for `Exact`.
  ir::Shape elements;
  /// Constants that it is compared with, such as a padding token.
  Ints marked;
};

/// One for each input of an inferred graph.
std::vector<Role> find_roles(const ir::Graph& graph);

}  // namespace onnxsmith::verify
