// Computes once what is the same all along an axis, as a decoder's learned queries are for a batch.
//
//   y = MatMul(LayerNorm(Expand(q)), w)   ->   y = Expand(MatMul(LayerNorm(q), w))
#include <unordered_map>

#include "base/error.h"
#include "opt/arithmetic/families.h"
#include "opt/arithmetic/ledger.h"
#include "opt/arithmetic/sinking.h"
#include "opt/arithmetic/span.h"
#include "opt/layout/broadcasts.h"
#include "opt/layout/rearrangement.h"

namespace onnxsmith::opt::arithmetic {
namespace {

/// The span along which an Expand, a Tile or a ConstantOfShape repeats within an axis.
std::optional<Span> repeated_span(const Value& value, int64_t axis) {
  const Node* node = value.producer();
  if (node == nullptr || !layout::is_shaped(*node) || value.contents) return std::nullopt;
  Expr unit = 1;
  if (node->is(Op::Expand) || node->is(Op::Tile)) {
    unit = layout::with_rank(node->input(0)->shape(), value.rank()).at(axis);
  } else if (!node->is(Op::ConstantOfShape)) {
    return std::nullopt;
  }
  if (unit == 0 || (unit != 1 && !node->is(Op::Tile))) return std::nullopt;
  const auto times = sym::exact_div(value.dim(axis), unit);
  if (!times || *times == 0 || *times == 1) return std::nullopt;
  return Span{.axis = axis, .size = *times, .inner = unit};
}

/// A small form has one position of its span.
class AlongSpan : public Repetition {
 public:
  AlongSpan(const Value& start, const Span& span) : spans_{{&start, span}} {}

  std::optional<std::vector<bool>> admit(const Node& reader) override {
    if (!layout::is_shaped(reader)) return std::nullopt;
    for (const Span& span : candidates(reader)) {
      const auto sources = sources_of(reader, span);
      if (!sources || !fit(reader, *sources)) continue;
      std::vector<bool> is_small;
      for (size_t i = 0; i < sources->size(); ++i) {
        is_small.push_back((*sources)[i].has_value());
        if (is_small.back()) spans_.emplace(reader.input(i), *(*sources)[i]);
      }
      for (const Value* output : reader.outputs()) spans_.emplace(output, span);
      return is_small;
    }
    return std::nullopt;
  }

  Value* shrink(Builder& b, const Value& input) const override {
    const Node& node = *input.producer();
    const Span& span = spans_.at(&input);
    const Shape shape = span.resized(input.shape(), 1);
    if (node.is(Op::Expand)) return emit::expand(b, node.input(0), shape);
    if (node.is(Op::ConstantOfShape)) return b.copy(node, {b.vector(shape)})[0];
    Shape repeats;
    for (int64_t axis = 0; axis < input.rank(); ++axis) {
      const auto times = sym::exact_div(shape[axis], node.input(0)->dim(axis));
      if (!times) unsupported("the repeats are not known");
      repeats.push_back(*times);
    }
    return emit::tile(b, node.input(0), repeats);
  }

  Values rebuild(Builder& b, const Node& node, const Values& inputs) const override {
    return rebuild_resized(b, node, inputs, spans_.at(node.output()), 1);
  }

  Value* restore(Builder& b, Value* small, const Value& output) const override {
    const Span& span = spans_.at(&output);
    if (span.is_whole_axis()) return emit::expand(b, small, output.shape());
    if (span.outer == 1) {
      Shape repeats(output.rank(), 1);
      repeats[span.axis] = span.size;
      return emit::tile(b, small, repeats);
    }
    small = layout::view_as(b, small, span.unfolded(output.shape(), 1));
    Value* all = emit::expand(b, small, span.unfolded(output.shape(), span.size));
    return layout::view_as(b, all, output.shape());
  }

 private:
  /// The spans of the reader's output that one of its inputs could become.
  std::vector<Span> candidates(const Node& reader) const {
    std::vector<Span> spans;
    for (const Value* input : reader.inputs()) {
      const auto known = spans_.find(input);
      if (input == nullptr || known == spans_.end()) continue;
      const Span& span = known->second;
      const Shape& shape = reader.output()->shape();
      if (layout::is_view(reader)) {
        if (const auto viewed = span.viewed(input->shape(), shape)) spans.push_back(*viewed);
        break;
      }
      for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
        if (shape[axis] == input->dim(span.axis)) spans.push_back(span.at(axis));
      }
      break;
    }
    return spans;
  }

  /// Whether just those inputs that vary along the span are repeated along it, and one does.
  bool fit(const Node& reader, const Sources& sources) const {
    std::unordered_map<const Value*, Span> adopted;
    bool any = false;
    for (size_t i = 0; i < sources.size(); ++i) {
      const Value* input = reader.input(i);
      if (input == nullptr) continue;
      if (const auto known = spans_.find(input); known != spans_.end()) {
        if (sources[i] != known->second) return false;
        any = true;
      } else if (sources[i] && (repeated_span(*input, sources[i]->axis) != sources[i] ||
                                adopted.emplace(input, *sources[i]).first->second != sources[i])) {
        return false;
      }
    }
    return any;
  }

  std::unordered_map<const Value*, Span> spans_;
};

Outcome sink_repeat(Builder& b, Node& node) {
  if (!layout::is_shaped(node)) return no_match();
  Outcome outcome = no_match();
  for (int64_t axis = 0; axis < node.output()->rank() && outcome.patch.empty(); ++axis) {
    const auto span = repeated_span(*node.output(), axis);
    if (!span) continue;
    // A fixed fill takes no room in the file, but its small form would be folded and stored.
    if (node.is(Op::ConstantOfShape) && span->size.is_constant()) continue;
    const Ledger ledger(b);
    AlongSpan repetition(*node.output(), *span);
    const Outcome sunk = sink(*node.output(), repetition);
    if (sunk.patch.empty() && sunk.refusal.empty()) continue;
    outcome =
        span->size.is_constant() ? ledger.if_less_work(sunk) : ledger.if_surely_less_work(sunk);
  }
  return outcome;
}

}  // namespace

void add_repeat_rules(Rules& rules) {
  // Attention is recognized first, with the Expand that shares its key heads.
  rules.push_back(
      {"compute_repeats_once",
       "f(Expand(x)) or f(Tile(x)) -> Expand(f(x)), through layers, norms and attention",
       Exactness::Rounding,
       {Op::Expand, Op::Tile, Op::ConstantOfShape},
       sink_repeat,
       /*late=*/true});
}

}  // namespace onnxsmith::opt::arithmetic
