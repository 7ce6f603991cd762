// The nodes upstream of a cut that need to compute only what it keeps. A node is among them if all
// its readers want the same part of it.
#pragma once

#include <optional>
#include <vector>

#include "opt/arithmetic/cut.h"

namespace onnxsmith::opt::arithmetic {

class CutRegion {
 public:
  /// No use of `x` reads more of it than the cut keeps.
  CutRegion(const Value* x, Cut cut, const ir::Graph& graph);

  /// Whether it holds more than layout. Only then can it be built.
  bool computes() const;
  bool met_quantized_unit() const { return met_quantized_unit_; }

  /// Gives what the cut keeps of `x`.
  Value* build(Builder& b) const;

 private:
  struct Step {
    const Node* node;
    Span span;
    Sources sources;
  };

  std::optional<Sources> find_sources(const Node& node, const Span& span);
  void drop_idle_steps();

  const Value* x_;
  Cut cut_;
  /// In the graph's order.
  std::vector<Step> steps_;
  bool met_quantized_unit_ = false;
};

}  // namespace onnxsmith::opt::arithmetic
