// Computes only what is read: a Slice or a Gather moves up through a whole region at once.
//
//   y = Gather(Add(x, MatMul(LayerNorm(x), w)), 0)   ->   c = Gather(x, 0)
//                                                         y = Add(c, MatMul(LayerNorm(c), w))
//
// A node joins the region if all its readers want the same part of it.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "emit/floats.h"
#include "ops/composites.h"
#include "ops/cost.h"
#include "opt/arithmetic/cut.h"
#include "opt/arithmetic/demands.h"
#include "opt/arithmetic/families.h"
#include "opt/arithmetic/ledger.h"
#include "opt/layout/pieces.h"
#include "opt/layout/rearrangement.h"

namespace onnxsmith::opt::arithmetic {
namespace {

/// With more readers than this, a tensor is hardly read in one small part.
constexpr size_t kMostCuts = 8;

std::string_view causal_flag(const Node& node) {
  return node.is(Op::Attention) ? "is_causal" : "causal";
}

/// Whether the span is that of the queries of a causal attention without a cache.
bool is_causal_queries(const Node& node, const Span& span) {
  const bool is_attention =
      node.is(Op::CompositeAttention) ||
      (node.is(Op::Attention) && node.inputs().size() <= 4 && node.outputs().size() == 1);
  return is_attention && node.attributes.integer(causal_flag(node), 0) != 0 &&
         layout::is_shaped(node) && layout::has_shape(node.input(1)) && span.is_whole_axis() &&
         span.axis == node.output()->rank() - 2;
}

class Region {
 public:
  /// All uses of `x` read no more of it than the cut keeps.
  Region(const Value* x, Cut cut, const ir::Graph& graph) : cut_(std::move(cut)) {
    Demands<Span> demands(graph);
    for (size_t i = 0; i < x->uses().size(); ++i) demands.add(x, cut_.span());
    for (Node* node = demands.next(); node != nullptr && steps_.size() < kMostRegionNodes;
         node = demands.next()) {
      const auto span = demands.agreed(*node);
      const auto sources = span ? find_sources(*node, *span) : std::nullopt;
      if (!sources) continue;
      steps_.push_back({node, *span, *sources});
      for (size_t i = 0; i < sources->size(); ++i) {
        if ((*sources)[i]) demands.add(node->input(i), *(*sources)[i]);
      }
    }
    std::ranges::reverse(steps_);
    drop_idle_steps();
  }

  bool computes() const {
    return std::ranges::any_of(steps_, [](const Step& step) { return !is_layout(*step.node); });
  }
  bool met_quantized_unit() const { return met_quantized_unit_; }

  /// Gives what the cut keeps of `x`.
  Value* build(Builder& b, const Value* x) const {
    std::unordered_map<const Value*, Value*> parts;
    for (const Step& step : steps_) {
      Values inputs = step.node->inputs();
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (!step.sources[i]) continue;
        const auto made = parts.find(inputs[i]);
        inputs[i] = made != parts.end() ? made->second : cut_.apply(b, inputs[i], *step.sources[i]);
      }
      const Values outputs = is_causal_queries(*step.node, step.span)
                                 ? Values{attend_causally(b, *step.node, inputs)}
                                 : rebuild_resized(b, *step.node, inputs, step.span, cut_.count());
      for (size_t i = 0; i < outputs.size(); ++i) parts[step.node->output(i)] = outputs[i];
    }
    return parts.at(x);
  }

 private:
  struct Step {
    const Node* node;
    Span span;
    Sources sources;
  };

  bool last_query_sees_all(const Node& attention) const {
    return cut_.keeps_only_the_last() && attention.input(0)->dim(-2) == attention.input(1)->dim(-2);
  }

  std::optional<Sources> causal_sources(const Node& node, const Span& span) const {
    const bool stays_simple = cut_.keeps_a_prefix() || last_query_sees_all(node);
    if (node.is(Op::Attention) && !stays_simple) return std::nullopt;
    Sources sources(node.inputs().size());
    sources[0] = span.at(node.input(0)->rank() - 2);
    const Value* mask = node.input(ops::kAttentionMaskInput);
    if (mask == nullptr) return sources;
    if (!mask->has_shape()) return std::nullopt;
    if (mask->rank() < 2 || mask->dim(-2) == 1) return sources;
    sources[ops::kAttentionMaskInput] = span.at(mask->rank() - 2);
    return mask->dim(-2) == span.size ? std::optional(sources) : std::nullopt;
  }

  std::optional<Sources> find_sources(const Node& node, const Span& span) {
    auto sources =
        is_causal_queries(node, span) ? causal_sources(node, span) : sources_of(node, span);
    for (size_t i = 0; sources && i < sources->size(); ++i) {
      if (!(*sources)[i] || !is_from_quantized(node.input(i))) continue;
      met_quantized_unit_ = true;
      return std::nullopt;
    }
    return sources;
  }

  /// The causal mask counts from the first query, so for other cuts it is written out.
  Value* attend_causally(Builder& b, const Node& node, Values inputs) const {
    if (cut_.keeps_a_prefix()) return b.copy(node, inputs)[0];
    if (!last_query_sees_all(node)) {
      Value* rows = emit::iota(b, cut_.span().size);
      rows = emit::unsqueeze(b, cut_.apply(b, rows, Span::whole(rows, 0)), {1});
      Value* seen = emit::less_equal(b, emit::iota(b, node.input(1)->dim(-2)), rows);
      inputs.resize(std::max(inputs.size(), ops::kAttentionMaskInput + 1));
      Value*& mask = inputs[ops::kAttentionMaskInput];
      if (mask == nullptr) {
        mask = seen;
      } else if (mask->dtype() == DType::Bool) {
        mask = b.op(Op::And, {mask, seen});
      } else {
        mask = emit::where(b, seen, mask, b.scalar_like(mask, -emit::kInfinite));
      }
    }
    Value* result = b.copy(node, inputs)[0];
    result->producer()->attributes.set(causal_flag(node), 0);
    return result;
  }

  /// Whether runtimes do the node's work inside the kernel of a layer before it.
  static bool is_epilogue(const Node& node, int depth = 4) {
    using enum Op;
    if (depth == 0 ||
        !(node.is(Add) || node.is(Cast) || node.is(Clip) || node.is(Mul) || node.is(Relu)))
      return false;
    return std::ranges::any_of(node.inputs(), [&](const Value* input) {
      const Node* producer = input != nullptr && input->only_reader() ? input->producer() : nullptr;
      return producer != nullptr &&
             (ops::multiply_adds(*producer) != Expr(0) || is_epilogue(*producer, depth - 1));
    });
  }

  /// Where the region starts with a view or an epilogue, the cut is better made after that.
  void drop_idle_steps() {
    std::unordered_set<const Node*> moved;
    std::vector<Step> kept;
    for (Step& step : steps_) {
      const bool follows_moved = std::ranges::any_of(step.node->inputs(), [&](const Value* input) {
        return input != nullptr && moved.contains(input->producer());
      });
      if (!follows_moved && (layout::is_view(*step.node) || is_epilogue(*step.node))) continue;
      moved.insert(step.node);
      kept.push_back(std::move(step));
    }
    steps_ = std::move(kept);
  }

  Cut cut_;
  /// In the graph's order.
  std::vector<Step> steps_;
  bool met_quantized_unit_ = false;
};

/// The node's result, from its input with one axis already cut.
Value* finish(Builder& b, const Node& node, Value* part, int64_t axis) {
  if (node.is(Op::Gather)) return layout::view_as(b, part, node.output()->shape());
  std::vector<ops::SliceRange> others = *layout::cutting_ranges(node);
  std::erase_if(others, [&](const ops::SliceRange& range) { return range.axis == axis; });
  return emit::slice(b, part, others);
}

/// A distilled ViT reads its first token and its second: both lie in one short stretch.
Outcome hoist_common_cut(const Builder& b, const Node& node) {
  Value* x = node.input(0);
  if (x->uses().size() > kMostCuts) return no_match();
  std::vector<Node*> readers;
  for (const ir::Use& use : x->uses()) {
    if (use.index != 0 || &use.node->graph() != &node.graph()) return no_match();
    readers.push_back(use.node);
  }
  std::ranges::sort(readers,
                    [](const Node* one, const Node* other) { return one->precedes(*other); });
  std::vector<Cut> cuts;
  for (const Node* reader : readers) {
    const std::vector<Cut> own = Cut::all_of(*reader);
    if (own.empty()) return no_match();
    cuts.push_back(own.front());
  }
  const auto wider = Cut::around(cuts);
  if (!wider) return no_match();
  const Region region(x, *wider, node.graph());
  if (!region.computes()) return no_match();

  const Ledger ledger(b);
  Builder ahead(*readers.front());
  Value* common = region.build(ahead, x);
  Outcome outcome;
  for (size_t i = 0; i < readers.size(); ++i) {
    Builder own(*readers[i]);
    const Cut inner = cuts[i].within(own, *wider);
    Value* part = inner.apply(own, common, inner.span());
    outcome.patch.push_back(
        {readers[i]->output(), finish(own, *readers[i], part, inner.span().axis)});
  }
  return ledger.if_less_work(outcome);
}

Outcome hoist_cut(Builder& b, Node& node) {
  const Value* x = node.input(0);
  if (x == nullptr || x->producer() == nullptr) return no_match();
  if (x->uses().size() > 1) return hoist_common_cut(b, node);
  Outcome outcome = no_match();
  for (const Cut& cut : Cut::all_of(node)) {
    const Region region(x, cut, node.graph());
    if (region.met_quantized_unit()) outcome = refuse(kIsQuantized);
    if (!region.computes()) continue;
    const Ledger ledger(b);
    return ledger.if_less_work(replace(node, finish(b, node, region.build(b, x), cut.span().axis)));
  }
  return outcome;
}

}  // namespace

void add_cut_rules(Rules& rules) {
  rules.push_back(
      {"compute_only_what_is_read",
       "Slice(f(x)) or Gather(f(x)) -> f(Slice(x)), through layers, norms and attention",
       Exactness::Rounding,
       {Op::Slice, Op::Gather},
       hoist_cut});
}

}  // namespace onnxsmith::opt::arithmetic
