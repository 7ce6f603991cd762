// Holds one node against a table.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "opt/targets/table.h"

namespace onnxsmith::opt::targets {

struct Flaw {
  enum class Kind : uint8_t { Operator, Form, Argument, Rank, Type, Chain };
  Kind kind = Kind::Operator;
  std::string reason;
  /// Set for `Kind::Form`.
  const Form* form = nullptr;
};

/// The first thing about the node that the table does not allow.
std::optional<Flaw> find_flaw(const Table& table, const ir::Node& node);

/// The input whose type is that of the operator's data.
inline size_t data_input(const ir::Node& node) { return node.is(ir::Op::Where) ? 1 : 0; }
/// Whether the table has the node's operator for data of that type.
bool computes_in(const Table& table, const ir::Node& node, DType dtype);
/// Whether an input holds int64 indices that may be int32 instead, and must be.
bool has_too_wide_indices(const Table& table, const ir::Node& node, size_t input);
/// The highest rank that the table allows the node's operands.
int64_t highest_rank(const Table& table, const ir::Node& node);

/// The chain that the consumer would misread if `reader` read `value`; null if there is none.
const std::vector<ir::Op>* find_misread_chain(const Table& table, const ir::Node& reader,
                                              const ir::Value* value);

/// "Name" or "domain::Name".
std::string qualified_name(const ir::Node& node);

}  // namespace onnxsmith::opt::targets
