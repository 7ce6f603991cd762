// A rule looks at one node. It does not match, or refuses with a reason, or builds new values with
// the builder and returns a patch that says what they replace. It never edits the graph itself:
// what it built stays unused, and is removed, unless the driver applies the patch.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "emit/builder.h"

namespace onnxsmith::rewrite {

struct Replacement {
  ir::Value* from = nullptr;
  ir::Value* to = nullptr;
};

struct Outcome {
  /// Each `to` must equal its `from`, and be visible to all readers of that.
  std::vector<Replacement> patch;
  /// Why a near match was left alone. A literal.
  std::string_view refusal;
};

inline Outcome no_match() { return {}; }
inline Outcome refuse(std::string_view reason) { return {.refusal = reason}; }
/// Replaces the node's first output.
inline Outcome replace(const ir::Node& node, ir::Value* with) {
  return {.patch = {{node.output(), with}}};
}
/// Replaces each output of the node that it does not leave out.
Outcome replace(const ir::Node& node, const ir::Values& with);

enum class Exactness : uint8_t {
  /// The same bits.
  Exact,
  /// The same mathematics, rounded at other points.
  Rounding,
  /// Only on request.
  Approximate,
};

enum class Phase : uint8_t {
  Simplify,
  /// Once simplification has settled, and before legalization.
  Fuse,
  /// After legalization. Only clean-up runs beside it, so nothing takes back what a target needs.
  Target,
};

struct Rule {
  /// Its one name in code, reports and tests.
  std::string_view name;
  /// One line for `--list-rules`: "Conv(Pad(x), w) -> Conv(x, w) with wider pads".
  std::string_view summary;
  Exactness exactness = Exactness::Exact;
  /// The operators at which it is tried; all, if empty.
  std::vector<ir::Op> roots;
  /// The builder writes in front of the node. An `Error` from it counts as a refusal.
  std::function<Outcome(emit::Builder& b, ir::Node& node)> apply;
  /// Waits until the other rules have settled, because it rebuilds what they have yet to see.
  bool late = false;
  Phase phase = Phase::Simplify;
};

}  // namespace onnxsmith::rewrite
