// The one cost model of these rules. A rule builds its patch, and the ledger then counts what would
// come and go: multiply-adds, bytes read and written, nodes, and bytes of weights in the file.
//
// A dynamic size counts as 64, but multiply-adds may not rise where it is 1 or 4096 either.
#pragma once

#include <cstddef>
#include <string_view>

#include "opt/structure/facts.h"

namespace onnxsmith::opt::arithmetic {

inline constexpr std::string_view kNoLessWork = "it would be no less work";
inline constexpr std::string_view kIsQuantized = "it would break up a quantized unit";

class Ledger {
 public:
  /// Start it before building anything.
  explicit Ledger(const Builder& b) : balance_(b), first_new_value_(b.model().value_count()) {}

  /// Gives the outcome back or refuses it.
  Outcome if_less_work(Outcome outcome) const;
  /// The same, but more nodes must be paid for with multiply-adds. For a gain in bytes that
  /// vanishes where a dynamic size is 1.
  Outcome if_surely_less_work(Outcome outcome) const;

 private:
  Outcome judge(Outcome outcome, bool bytes_buy_nodes) const;

  structure::NodeBalance balance_;
  size_t first_new_value_;
};

}  // namespace onnxsmith::opt::arithmetic
