#include "opt/attention/trace.h"

#include <algorithm>

#include "ops/arguments.h"
#include "opt/algebra/formula.h"
#include "opt/layout/pieces.h"
#include "opt/layout/rearrangement.h"

namespace onnxsmith::opt::attention {
namespace {

constexpr size_t kLongestChain = 16;

bool has_elements(const Value* value) {
  return layout::has_shape(value) && std::ranges::count(value->shape(), Expr(0)) == 0;
}

std::optional<algebra::Line> as_scale(const Node& node) {
  const auto step = algebra::as_step(&node);
  return step && step->intercept == 0 ? step : std::nullopt;
}

/// What the node moves or scales; else null.
Value* data_of(const Node& node, Through through) {
  switch (node.op()) {
    case Op::Expand:
    case Op::Identity:
    case Op::Slice:
    case Op::Split:
    case Op::Tile:
    case Op::Transpose:
      return node.input(0);
    case Op::Gather:
      return ops::constant_scalar(node.input(1)) ? node.input(0) : nullptr;
    default:
      if (layout::is_view(node)) return node.input(0);
      const auto scale = through == Through::LayoutAndScales ? as_scale(node) : std::nullopt;
      return scale ? scale->x : nullptr;
  }
}

std::optional<View> through_slice(std::optional<View> view, const Node& node) {
  const auto ranges = layout::cutting_ranges(node);
  if (!ranges) return std::nullopt;
  for (const ops::SliceRange& range : *ranges) {
    const auto [start, count] = ops::pick(range, node.input(0)->dim(range.axis));
    if (view) view = view->sliced(range.axis, start, count, range.step);
  }
  return view;
}

std::optional<View> through_gather(const View& view, const Node& node) {
  const int64_t axis = layout::axis_of(node);
  const auto index = static_cast<int64_t>(*ops::constant_scalar(node.input(1)));
  const auto picked = view.sliced(axis, index < 0 ? node.input(0)->dim(axis) + index : index, 1);
  return picked ? picked->reshaped(node.output()->shape()) : std::nullopt;
}

std::optional<View> through_tile(View view, const Node& node) {
  const auto repeats = ops::known_elements(node.input(1));
  if (!repeats || repeats->size() != view.axes.size()) return std::nullopt;
  for (size_t i = 0; i < repeats->size(); ++i) {
    view.axes[i].insert(view.axes[i].begin(), {(*repeats)[i], 0});
    view.axes[i] = joined(view.axes[i]);
  }
  return view;
}

/// The view of `value`, given that of what its producer reads.
std::optional<View> step(const View& view, const Value* value) {
  const Node& node = *value->producer();
  switch (node.op()) {
    case Op::Expand:
      return view.broadcast(value->shape());
    case Op::Gather:
      return through_gather(view, node);
    case Op::Slice:
      return through_slice(view, node);
    case Op::Split: {
      const auto piece = layout::as_piece(value);
      return piece ? view.sliced(piece->axis, piece->start, piece->count) : std::nullopt;
    }
    case Op::Tile:
      return through_tile(view, node);
    case Op::Transpose: {
      const auto order = ops::permutation(node);
      return order ? std::optional(view.transposed(*order)) : std::nullopt;
    }
    default:
      return view.reshaped(value->shape());
  }
}

/// The first of `chain` as a view of the last.
std::optional<Reading> read(std::span<Value* const> chain) {
  Reading reading = {View::of(chain.back())};
  for (size_t i = chain.size() - 1; i-- > 0;) {
    const auto view = step(reading.view, chain[i]);
    if (!view || view->shape() != chain[i]->shape()) return std::nullopt;
    reading.view = *view;
    if (const auto scale = as_scale(*chain[i]->producer())) reading.factor *= scale->slope;
  }
  return reading.view.can_build() ? std::optional(reading) : std::nullopt;
}

Values chain_from(Value* value, Through through) {
  Values chain;
  while (has_elements(value) && chain.size() < kLongestChain) {
    chain.push_back(value);
    value = value->producer() != nullptr ? data_of(*value->producer(), through) : nullptr;
  }
  return chain;
}

}  // namespace

std::vector<Reading> readings(Value* value, Through through) {
  std::vector<Reading> found;
  for (Values chain = chain_from(value, through); !chain.empty(); chain.pop_back()) {
    if (const auto reading = read(chain)) found.push_back(*reading);
  }
  return found;
}

std::optional<View> trace(Value* value) {
  for (Values chain = chain_from(value, Through::Layout); !chain.empty(); chain.pop_back()) {
    if (const auto reading = read(chain)) return reading->view;
  }
  return std::nullopt;
}

bool is_traced(const Node& node, Through through) { return data_of(node, through) != nullptr; }

}  // namespace onnxsmith::opt::attention
