#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "aten/call.h"

namespace onnxsmith::aten {

/// What PyTorch means by a call, as a pure function: it never deals with mutation or aliasing, and
/// never looks at the opset. Several results are a list. It refuses by throwing `Unsupported`.
using Lowering = Datum (*)(Builder& b, const Call& call);

class Registry {
 public:
  /// A target is one overload ("aten.add.Tensor"), or all that have no entry of their own
  /// ("aten.add"). In-place and `out` forms are derived from these, so they need no entry.
  void add(std::string_view target, Lowering lowering);
  void add(std::initializer_list<std::string_view> targets, Lowering lowering);

  /// Null if there is none.
  Lowering find(std::string_view target) const;
  /// Targets that were added more than once, which is a mistake. The first entry counts.
  const std::vector<std::string>& repeated() const { return repeated_; }

 private:
  std::unordered_map<std::string, Lowering> lowerings_;
  std::vector<std::string> repeated_;
};

/// All lowerings of `aten/lowerings/`.
const Registry& registry();

}  // namespace onnxsmith::aten
