#include "opt/arithmetic/cut_region.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "emit/floats.h"
#include "ops/composites.h"
#include "ops/cost.h"
#include "opt/arithmetic/demands.h"
#include "opt/attention/window.h"
#include "opt/layout/rearrangement.h"

namespace onnxsmith::opt::arithmetic {
namespace {

std::string_view causal_flag(const Node& node) {
  return node.is(Op::Attention) ? "is_causal" : "causal";
}

/// Whether the span is that of the queries of a causal attention without a cache or a window.
bool is_causal_queries(const Node& node, const Span& span) {
  const bool is_attention = node.is(Op::CompositeAttention) ||
                            (node.is(Op::Attention) && node.inputs().size() <= 4 &&
                             node.outputs().size() == 1 && !attention::has_window(node));
  return is_attention && node.attributes.integer(causal_flag(node), 0) != 0 &&
         layout::is_shaped(node) && layout::has_shape(node.input(1)) && span.is_whole_axis() &&
         span.axis == node.output()->rank() - 2;
}

bool last_query_sees_all(const Cut& cut, const Node& attention) {
  return cut.keeps_only_the_last() && attention.input(0)->dim(-2) == attention.input(1)->dim(-2);
}

std::optional<Sources> causal_sources(const Cut& cut, const Node& node, const Span& span) {
  const bool stays_simple = cut.keeps_a_prefix() || last_query_sees_all(cut, node);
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

/// The causal mask counts from the first query, so for other cuts it is written out.
Value* attend_causally(Builder& b, const Cut& cut, const Node& node, Values inputs) {
  if (cut.keeps_a_prefix()) return b.copy(node, inputs)[0];
  if (!last_query_sees_all(cut, node)) {
    Value* rows = emit::iota(b, cut.span().size);
    rows = emit::unsqueeze(b, cut.apply(b, rows, Span::whole(rows, 0)), {1});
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
bool is_epilogue(const Node& node, int depth = 4) {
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

}  // namespace

CutRegion::CutRegion(const Value* x, Cut cut, const ir::Graph& graph)
    : x_(x), cut_(std::move(cut)) {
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

bool CutRegion::computes() const {
  return std::ranges::any_of(steps_, [](const Step& step) { return !is_layout(*step.node); });
}

Value* CutRegion::build(Builder& b) const {
  std::unordered_map<const Value*, Value*> parts;
  for (const Step& step : steps_) {
    Values inputs = step.node->inputs();
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!step.sources[i]) continue;
      const auto made = parts.find(inputs[i]);
      inputs[i] = made != parts.end() ? made->second : cut_.apply(b, inputs[i], *step.sources[i]);
    }
    const Values outputs = is_causal_queries(*step.node, step.span)
                               ? Values{attend_causally(b, cut_, *step.node, inputs)}
                               : rebuild_resized(b, *step.node, inputs, step.span, cut_.count());
    for (size_t i = 0; i < outputs.size(); ++i) parts[step.node->output(i)] = outputs[i];
  }
  return parts.at(x_);
}

std::optional<Sources> CutRegion::find_sources(const Node& node, const Span& span) {
  auto sources =
      is_causal_queries(node, span) ? causal_sources(cut_, node, span) : sources_of(node, span);
  for (size_t i = 0; sources && i < sources->size(); ++i) {
    if (!(*sources)[i] || !is_from_quantized(node.input(i))) continue;
    met_quantized_unit_ = true;
    return std::nullopt;
  }
  return sources;
}

/// Where the region starts with a view or an epilogue, the cut is better made after that.
void CutRegion::drop_idle_steps() {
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

}  // namespace onnxsmith::opt::arithmetic
