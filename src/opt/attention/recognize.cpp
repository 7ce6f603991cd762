// Tells a formula's leading axes apart into batch and heads, and brings all its tensors into that
// form. Any split is correct; the best is the one that the projections were split by.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "opt/attention/block.h"
#include "opt/attention/formula.h"
#include "opt/attention/mask.h"
#include "opt/attention/projection.h"

namespace onnxsmith::opt::attention {
namespace {

constexpr std::string_view kSizesDisagree = "the sizes of the operands are not known to agree";

/// How many of the stacked matrices lie side by side in one row of the base.
int64_t heads_in_a_row(const View& view) {
  const Axis stack = View{.axes = {view.axes.begin(), view.axes.end() - 2}}.runs();
  const Expr width = view.base->rank() > 0 ? view.base->dim(-1) : 1;
  Expr heads = 1;
  bool are_distinct = false;
  for (auto run = stack.rbegin(); run != stack.rend(); ++run) {
    const auto room = run->stride == 0 ? run->size : sym::exact_div(width, run->stride);
    if (!room || !room->is_constant()) break;
    are_distinct |= run->stride != 0 && *room != 1;
    if (run->size.is_constant() && sym::known_at_most(run->size, *room)) {
      heads = heads * run->size;
    } else {
      if (sym::exact_div(run->size, *room)) heads = heads * *room;
      break;
    }
  }
  return are_distinct ? heads.constant().value_or(1) : 1;
}

Ints head_counts(const Formula& formula) {
  Ints counts;
  for (const auto* operand : {&formula.query, &formula.value, &formula.key}) {
    counts.push_back(heads_in_a_row(operand->front().view));
  }
  for (const Shape& shape : {formula.scores, formula.query.front().view.base->shape()}) {
    const auto inner = std::span(shape).subspan(0, std::max<size_t>(shape.size(), 3) - 2);
    if (shape.size() >= 4) counts.push_back(sym::product(inner.subspan(1)).constant().value_or(1));
  }
  std::erase(counts, 1);
  counts.push_back(1);
  return counts;
}

/// The first reading that can be [batch, count, length, size]. Its factor goes into `scale`.
std::optional<Heads> as_heads(const std::vector<Reading>& readings, const Expr& batch,
                              int64_t count, double& scale) {
  for (const auto& [view, factor] : readings) {
    const Shape shape = view.shape();
    const Expr& length = shape[shape.size() - 2];
    const auto size = shape.back().constant();
    const auto split = view.reshaped({batch, count, length, shape.back()});
    if (!size || !split) continue;
    scale *= factor;
    return Heads{.view = *split, .count = count, .size = *size, .length = length};
  }
  return std::nullopt;
}

/// How many neighbouring heads are one.
int64_t group_size(const Heads& heads) {
  const Axis& runs = heads.view.axes[1];
  return !runs.empty() && runs.back().stride == 0 ? runs.back().size.constant().value_or(1) : 1;
}

void share_heads(Heads& heads, int64_t group) {
  if (group == 1) return;
  Axis& runs = heads.view.axes[1];
  runs.back().size = sym::floor_div(runs.back().size, group);
  runs = joined(runs);
  heads.count /= group;
}

/// `view` against scores of `shape`. A size that may be 1 or that of the scores stays as it is.
std::optional<View> against(const View& view, Shape shape) {
  const Shape own = view.shape();
  if (own.size() > shape.size()) return std::nullopt;
  auto size = shape.end() - std::ssize(own);
  for (const Expr& given : own) {
    if (given != 1 && *size != 1 && !sym::known_unequal(given, *size)) *size = given;
    ++size;
  }
  return view.broadcast(shape);
}

/// `scores`, with the sizes that a term has where `against` has kept them.
Shape with_own_matrix(const View& term, const Shape& met, Shape scores) {
  if (met.size() >= 2 && std::equal(scores.end() - 2, scores.end(), met.end() - 2)) {
    const Shape own = term.shape();
    std::copy(own.end() - 2, own.end(), scores.end() - 2);
  }
  return scores;
}

/// The term as [batch, heads, queries, keys].
std::optional<View> as_term(const Term& term, const Shape& scores) {
  const auto outer = static_cast<int64_t>(scores.size()) - std::ssize(term.shape);
  const bool is_split =
      outer >= 0 && std::equal(term.shape.begin(), term.shape.end(), scores.begin() + outer);
  for (const Reading& reading : readings(term.value, Through::Layout)) {
    auto view = against(reading.view, is_split ? scores : term.shape);
    if (view && !is_split) view = view->reshaped(with_own_matrix(*view, term.shape, scores));
    if (view) return view->without_repeats();
  }
  return std::nullopt;
}

bool add_terms(Block& block, const Formula& formula) {
  const Shape scores = {block.batch, block.query.count, block.query.length, formula.scores.back()};
  for (const auto& [kind, term, number] : formula.steps) {
    const auto view = term.value != nullptr ? as_term(term, scores) : View();
    if (!view) return false;
    block.masks.push_back({kind, *view, number});
  }
  for (const Term& term : formula.row_factors) {
    const auto view = as_term(term, scores);
    if (!view || view->base->dtype() != block.dtype()) return false;
    block.row_factors.push_back(*view);
  }
  return true;
}

std::optional<Block> with_heads(const Formula& formula, Node& root, int64_t count) {
  const Shape& scores = formula.scores;
  const auto batch =
      sym::exact_div(sym::product(std::span(scores).first(scores.size() - 2)), count);
  if (!batch) return std::nullopt;
  double scale = formula.scale;
  const auto query = as_heads(formula.query, *batch, count, scale);
  const auto key = as_heads(formula.key, *batch, count, scale);
  const auto value = as_heads(formula.value, *batch, count, scale);
  if (!query || !key || !value || query->size != key->size) return std::nullopt;

  Block block = {.batch = *batch,
                 .query = *query,
                 .key = *key,
                 .value = *value,
                 .scale = scale,
                 .causal = formula.causal,
                 .zeroes_dead_rows = formula.zeroes_dead_rows,
                 .output = root.output(),
                 .result_shape = formula.result_shape,
                 .result_order = formula.result_order,
                 .softmax = formula.softmax};
  if (!add_terms(block, formula)) return std::nullopt;
  const int64_t group = std::gcd(group_size(block.key), group_size(block.value));
  share_heads(block.key, group);
  share_heads(block.value, group);
  const std::array<const Node*, 2> nodes = {&root, formula.scoring};
  for (Heads* heads : {&block.query, &block.key, &block.value}) {
    heads->projection = as_projection(heads->view, nodes);
  }
  return block;
}

/// A weight that all batch entries share. A fused operator would want a copy for each.
bool is_weight(const Heads& heads, const Expr& batch) {
  return heads.view.base->constant() != nullptr && batch != 1 && only_repeats(heads.view.axes[0]);
}

Recognized checked(Block block) {
  for (const Heads* heads : {&block.query, &block.key, &block.value}) {
    if (heads->view.base->dtype() != block.dtype())
      return {.refusal = "the operands differ in type"};
  }
  if (block.scale <= 0 || !std::isnormal(static_cast<float>(block.scale))) {
    return {.refusal = "the scale is no positive number"};
  }
  if (is_weight(block.key, block.batch) || is_weight(block.value, block.batch)) {
    return {.refusal = "the keys or the values are a weight"};
  }
  const std::string_view refusal = settle_masks(block);
  return refusal.empty() ? Recognized{std::move(block)} : Recognized{.refusal = refusal};
}

}  // namespace

std::optional<View> stacked_like(const View& view, Shape shape) {
  const Shape own = view.shape();
  std::copy(own.end() - 2, own.end(), shape.end() - 2);
  return view.broadcast(shape);
}

std::vector<Op> block_roots() {
  return {Op::MatMul, Op::Gemm, Op::Einsum, Op::Attention, Op::CompositeAttention};
}

Recognized recognize(Node& root) {
  const bool is_operator = root.is(Op::Attention) || root.is(Op::CompositeAttention);
  const auto [formula, refusal] = is_operator ? operator_formula(root) : written_formula(root);
  if (!formula) return {.refusal = refusal};
  if (formula->query.empty() || formula->key.empty() || formula->value.empty()) {
    return {.refusal = kSizesDisagree};
  }
  std::optional<Block> best;
  for (const int64_t count : head_counts(*formula)) {
    auto block = with_heads(*formula, root, count);
    if (block && (!best || block->value.projection)) best = std::move(block);
    if (best && best->value.projection) break;
  }
  return best ? checked(std::move(*best)) : Recognized{.refusal = kSizesDisagree};
}

}  // namespace onnxsmith::opt::attention
