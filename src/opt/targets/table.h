// What a consumer of ONNX files takes. docs/targets.md describes each field, as JSON spells it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "opt/targets/target.h"

namespace onnxsmith::opt::targets {

struct Form;

/// Inclusive.
struct Bounds {
  int64_t min = std::numeric_limits<int64_t>::min();
  int64_t max = std::numeric_limits<int64_t>::max();

  bool contains(int64_t number) const { return min <= number && number <= max; }
};
/// "4", "at most 5", "from 3 to 5"
std::string to_string(const Bounds& bounds);

/// Absent where any will do.
using Types = std::optional<std::set<DType>>;
inline bool takes(const Types& types, DType dtype) {
  return !types || dtype == DType::Unknown || types->contains(dtype);
}

/// How the consumer limits one operator.
struct Entry {
  Types types;
  Bounds ranks, opsets;
  size_t max_inputs = SIZE_MAX, max_outputs = SIZE_MAX;
  std::vector<size_t> constant_inputs, absent_inputs;
  /// For the elements of inputs that are constant.
  std::map<size_t, Bounds> input_ranges;
  /// The values that an attribute, or each of its elements, may have. With none, it must be absent.
  std::map<std::string, std::vector<ir::AttributeValue>> attributes;
  std::vector<const Form*> forms;
  bool static_shapes = false;
};

struct Table {
  std::string name;
  Bounds opsets;
  Types types;
  /// Taken, but computed with 32 bits.
  std::set<DType> narrowed_types;
  int64_t max_rank = std::numeric_limits<int64_t>::max();
  bool static_shapes = false;
  std::map<ir::Op, Entry> operators;
  /// Operators, each feeding the next, that the consumer would fuse wrongly. A leading
  /// `Op::Return` stands for an output of the graph.
  std::vector<std::vector<ir::Op>> misread_chains;
  /// "Name" or "domain::Name".
  std::set<std::string> custom_operators;
  /// Whether any other is left in the file too, for the user to supply.
  bool extensible = false;
  /// Of `ops/plugins.h`, by name.
  std::set<std::string> plugins;
  int sm = 0;
  QuantizedForm quantized;

  /// Null if the operator is not listed.
  const Entry* find(ir::Op op) const {
    const auto found = operators.find(op);
    return found != operators.end() ? &found->second : nullptr;
  }
};

struct TableText {
  std::string_view name, json;
};
std::span<const TableText> built_in_tables();

/// Throws, naming the place and the fault, for what is no table.
Table parse_table(const TableText& text);

}  // namespace onnxsmith::opt::targets
