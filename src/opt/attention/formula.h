// A block as its nodes give it, before its leading axes are told apart into batch and heads.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "opt/attention/block.h"
#include "opt/attention/trace.h"

namespace onnxsmith::opt::attention {

/// A tensor that broadcasts against the scores or the probabilities while they have `shape`.
struct Term {
  Value* value = nullptr;
  Shape shape;
};

struct ScoreStep {
  Mask::Kind kind = Mask::Kind::Add;
  Term term;
  double number = 1;
};

struct Formula {
  /// Each as [..., length, size], with as many matrices as the scores have.
  std::vector<Reading> query, key, value;
  /// [..., queries, keys]
  Shape scores;
  double scale = 1;
  std::vector<ScoreStep> steps;
  std::vector<Term> row_factors;
  bool causal = false;
  bool zeroes_dead_rows = false;
  Shape result_shape;
  Ints result_order;
  /// The node that reads the queries and the keys.
  Node* scoring = nullptr;
  Node* softmax = nullptr;
};

struct FoundFormula {
  std::optional<Formula> formula;
  std::string_view refusal;
};

/// From the product of the probabilities and the values.
FoundFormula written_formula(Node& root);
/// From Attention or CompositeAttention.
FoundFormula operator_formula(Node& root);

/// The readings of `value` that `arrange` can turn into another view.
template <typename Arrange>
std::vector<Reading> arranged(Value* value, Through through, const Arrange& arrange) {
  std::vector<Reading> found;
  for (const Reading& reading : readings(value, through)) {
    if (const std::optional<View> view = arrange(reading.view))
      found.push_back({*view, reading.factor});
  }
  return found;
}

/// `view`, a stack of matrices, repeated to the leading axes of `shape`.
std::optional<View> stacked_like(const View& view, Shape shape);

}  // namespace onnxsmith::opt::attention
