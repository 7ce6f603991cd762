// Computes only what is read: a Slice or a Gather moves up through a whole region at once.
//
//   y = Gather(Add(x, MatMul(LayerNorm(x), w)), 0)   ->   c = Gather(x, 0)
//                                                         y = Add(c, MatMul(LayerNorm(c), w))
#include <algorithm>
#include <numeric>

#include "opt/arithmetic/cut_region.h"
#include "opt/arithmetic/families.h"
#include "opt/arithmetic/ledger.h"
#include "opt/layout/pieces.h"
#include "opt/layout/rearrangement.h"

namespace onnxsmith::opt::arithmetic {
namespace {

/// With more readers than this, a tensor is hardly read in one small part.
constexpr size_t kMostCuts = 8;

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
  const CutRegion region(x, *wider, node.graph());
  if (!region.computes()) return no_match();

  const Ledger ledger(b);
  Builder ahead(*readers.front());
  Value* common = region.build(ahead);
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

/// The cut is of the first or last part of a Split, as the queries are of a packed projection. That
/// part gets a layer of its own, which then has fewer rows to compute.
Outcome unpack_cut_part(Builder& b, const Node& node, const Cut& cut) {
  const Value* part = node.input(0);
  Node& packed = *part->producer();
  const auto split = ops::as_split(packed);
  const auto sizes = split ? sym::constants(split->sizes) : std::nullopt;
  const Value* whole = packed.input(0);
  if (!sizes || sizes->size() < 2 || sizes->size() > kMostCuts || std::ranges::min(*sizes) < 1 ||
      split->axis == cut.span().axis || whole->only_reader() == nullptr) {
    return no_match();
  }
  const bool is_first = part->index() == 0;
  if (!is_first && part->index() + 1 != sizes->size()) return no_match();
  const int64_t own = sizes->at(part->index());
  const int64_t rest = std::reduce(sizes->begin(), sizes->end()) - own;
  const Span span = Span::whole(whole, split->axis);
  const CutRegion of_own(whole, Cut::stretch(span, is_first ? 0 : rest, own), node.graph());
  const CutRegion of_rest(whole, Cut::stretch(span, is_first ? own : 0, rest), node.graph());
  if (!of_own.computes()) return no_match();

  const Ledger ledger(b);
  Builder ahead(packed);
  Value* alone = of_own.build(ahead);
  // A region grows from a value's readers, so it needs one.
  b.op(Op::Identity, {alone});
  const CutRegion region(alone, cut, node.graph());
  if (!region.computes()) return no_match();
  Outcome outcome = replace(node, finish(b, node, region.build(b), cut.span().axis));

  Shape other_sizes = split->sizes;
  other_sizes.erase(is_first ? other_sizes.begin() : other_sizes.end() - 1);
  const Values others = emit::split(ahead, of_rest.build(ahead), split->axis, other_sizes);
  for (size_t i = 0; i < others.size(); ++i) {
    if (Value* old = packed.output(is_first ? i + 1 : i)) outcome.patch.push_back({old, others[i]});
  }
  return ledger.if_less_work(outcome);
}

Outcome hoist_cut(Builder& b, Node& node) {
  const Value* x = node.input(0);
  if (x == nullptr || x->producer() == nullptr) return no_match();
  if (x->uses().size() > 1) return hoist_common_cut(b, node);
  Outcome outcome = no_match();
  for (const Cut& cut : Cut::all_of(node)) {
    const CutRegion region(x, cut, node.graph());
    if (region.met_quantized_unit()) outcome = refuse(kIsQuantized);
    if (!region.computes() && x->producer(Op::Split) && x->graph() == &node.graph())
      return unpack_cut_part(b, node, cut);
    if (!region.computes()) continue;
    const Ledger ledger(b);
    return ledger.if_less_work(replace(node, finish(b, node, region.build(b), cut.span().axis)));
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
