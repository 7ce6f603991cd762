// Which nodes of a float32 model may compute in float16, and why the others may not.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <string_view>

#include "opt/half/ranges.h"

namespace onnxsmith::opt::half {

enum class Reason : uint8_t {
  Overflow,
  Underflow,
  Sums,
  Exponential,
  Positions,
  Quantized,
  NoHalfForm,
  MeasuredError,
  FewerCasts,
};
/// "too large for float16"
std::string_view describe(Reason reason);

/// Nodes are given by their ids. Those that work on no float32 tensor are in neither part.
struct Plan {
  std::set<size_t> converted;
  std::map<size_t, Reason> kept;
  /// The attention biases that may hold mask values beyond float16's range.
  std::set<size_t> masks;

  bool converts(const Node& node) const { return converted.contains(node.id()); }
  void keep(size_t node, Reason reason) {
    converted.erase(node);
    kept.emplace(node, reason);
  }
};

/// Converts every node that is safe by its kind, its constants and the measured `ranges`. The model
/// is legalized and inferred.
Plan make_plan(const ir::Model& model, const Ranges& ranges);

/// Also keeps the light nodes whose conversion would only add casts.
Plan with_fewer_casts(const ir::Model& model, Plan plan);

}  // namespace onnxsmith::opt::half
