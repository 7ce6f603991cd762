#include "opt/attention/block.h"

#include "base/error.h"
#include "emit/arithmetic.h"

namespace onnxsmith::opt::attention {
namespace {

View viewed_as(const View& view, const Shape& shape) {
  const auto reshaped = view.reshaped(shape);
  if (!reshaped) unsupported("no view gives the shape {}", sym::to_string(shape));
  return *reshaped;
}

/// `result` is [batch, heads, queries, size].
Outcome replace_output(Builder& b, const Block& block, const View& result) {
  const View output = viewed_as(result, block.result_shape).transposed(block.result_order);
  // The standard operator can have its heads merged.
  const bool merges = block.output->rank() != std::ssize(block.result_shape);
  return {
      .patch = {{block.output, output.build(b, merges ? block.output->shape() : output.shape())}}};
}

/// [batch, heads, queries, any] as [batch, heads / group, group * queries, any].
bool fold_groups(View& view, const Block& block, int64_t group) {
  const Shape own = view.shape();
  const Expr& batch = own[0];
  const auto full = view.broadcast({batch, block.query.count, block.query.length, own[3]});
  const auto folded =
      full ? full->reshaped({batch, block.key.count, block.query.length * group, own[3]}) : full;
  if (folded) view = *folded;
  return folded.has_value();
}

}  // namespace

Value* Heads::by_head(Builder& b) const { return view.build(b); }

Value* Heads::by_token(Builder& b) const { return view.transposed(kByToken).build(b); }

Value* Heads::merged(Builder& b) const {
  return view.transposed(kByToken).build(b, {size_of(view.axes[0]), length, count * size});
}

bool Heads::lies_by_token() const { return view.transposed(kByToken).keeps_order(); }

Heads Heads::repeated(int64_t times) const {
  if (times == 1) return *this;
  Heads heads = {.view = view, .count = count * times, .size = size, .length = length};
  heads.view.axes[1].push_back({times, 0});
  return heads;
}

void Block::add_row_factor(Value* factor) {
  View view = View::of(factor);
  view.axes.insert(view.axes.begin(), 4 - view.axes.size(), Axis());
  row_factors.push_back(view);
}

std::optional<Block> Block::with_groups_as_queries() const {
  if (causal) return std::nullopt;
  const int64_t group = query.count / key.count;
  Block block = *this;
  block.query = {
      .view = query.view, .count = key.count, .size = query.size, .length = query.length * group};
  if (!fold_groups(block.query.view, *this, group)) return std::nullopt;
  std::vector<View*> terms;
  for (Mask& mask : block.masks) {
    if (mask.view.base != nullptr) terms.push_back(&mask.view);
  }
  for (View& factor : block.row_factors) terms.push_back(&factor);
  for (View* term : terms) {
    if (!fold_groups(*term, *this, group)) return std::nullopt;
    *term = term->without_repeats();
  }
  return block;
}

Outcome Block::replace_by_token(Builder& b, Value* result) const {
  const Shape split = {batch, query.length, query.count, value.size};
  for (const View& factor : row_factors) {
    const View by_token = factor.transposed(kByToken);
    Shape shape = by_token.shape();
    if (result->rank() == 3 && shape[2] == 1) {
      shape.pop_back();
    } else {
      result = View::of(result).build(b, split);
    }
    result = emit::mul(b, result, by_token.build(b, shape));
  }
  return replace_output(b, *this, viewed_as(View::of(result), split).transposed(kByToken));
}

Outcome Block::replace_by_head(Builder& b, Value* result) const {
  for (const View& factor : row_factors) result = emit::mul(b, result, factor.build(b));
  return replace_output(b, *this, View::of(result));
}

}  // namespace onnxsmith::opt::attention
