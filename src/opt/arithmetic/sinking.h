// Moves a node that repeats elements downstream, through a whole region at once, so that the region
// computes on the small tensor.
#pragma once

#include <optional>
#include <vector>

#include "opt/vocabulary.h"

namespace onnxsmith::opt::arithmetic {

/// A way to repeat elements. A value that has them repeated in this way has a small form.
class Repetition {
 public:
  virtual ~Repetition() = default;

  /// For each input of a reader, whether it is to be small. Nothing if the reader cannot compute
  /// on small forms. Readers are offered in the graph's order.
  virtual std::optional<std::vector<bool>> admit(const Node& reader) = 0;
  /// The small form of an input that no admitted node makes.
  virtual Value* shrink(Builder& b, const Value& input) const = 0;
  /// An admitted node, on small forms.
  virtual Values rebuild(Builder& b, const Node& node, const Values& inputs) const = 0;
  /// An output of an admitted node, from its small form.
  virtual Value* restore(Builder& b, Value* small, const Value& output) const = 0;
};

/// The patch for the region behind `repeated`; no match if that computes nothing.
Outcome sink(const Value& repeated, Repetition& repetition);

}  // namespace onnxsmith::opt::arithmetic
