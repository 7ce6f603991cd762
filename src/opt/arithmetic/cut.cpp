#include "opt/arithmetic/cut.h"

#include <algorithm>

#include "opt/layout/pieces.h"
#include "opt/layout/rearrangement.h"

namespace onnxsmith::opt::arithmetic {
namespace {

/// Many kernels fail on an empty tensor, so none may meet one that it did not meet before.
bool keeps_something(const ops::SliceRange& range, const Expr& count) {
  if (sym::known_less(0, count)) return true;
  const bool to_end = layout::is_open_end(range.end.constant().value_or(0));
  return range.step > 0 && ((range.start == 0 && sym::known_less(0, range.end)) ||
                            (sym::known_less(range.start, 0) && to_end));
}

}  // namespace

std::vector<Cut> Cut::all_of(const Node& node) {
  if (!layout::is_shaped(node) || node.input(0)->contents) return {};
  const auto along = [&](int64_t axis, const Expr& count) {
    Cut cut;
    cut.span_ = Span::whole(node.input(0), axis);
    cut.count_ = count;
    return cut;
  };
  std::vector<Cut> cuts;
  if (node.is(Op::Gather) && layout::has_shape(node.input(1))) {
    Cut cut = along(layout::axis_of(node), sym::product(node.input(1)->shape()));
    cut.indices_ = node.input(1);
    const Expr& size = cut.span_.size;
    const bool is_shorter = cut.count_.is_constant()
                                ? cut.count_ == 1 || sym::known_less(cut.count_, size)
                                : sym::exact_div(size, cut.count_).has_value();
    if (is_shorter && cut.count_ != 0 && cut.count_ != size) cuts.push_back(cut);
  }
  if (!node.is(Op::Slice)) return cuts;
  for (const ops::SliceRange& range :
       layout::cutting_ranges(node).value_or(std::vector<ops::SliceRange>())) {
    Cut cut = along(range.axis, node.output()->dim(range.axis));
    cut.range_ = range;
    if (keeps_something(range, cut.count_) && cut.count_ != cut.span_.size) cuts.push_back(cut);
  }
  return cuts;
}

std::optional<std::pair<int64_t, int64_t>> Cut::bounds() const {
  if (indices_ == nullptr) {
    const auto first = ops::pick(range_, span_.size).start.constant();
    if (!first || !count_.is_constant() || range_.step != 1) return std::nullopt;
    return std::pair(*first, *first + *count_.constant());
  }
  const auto positions = ops::constant_ints(indices_);
  if (!positions) return std::nullopt;
  const auto [first, last] = std::ranges::minmax(*positions);
  if (first < 0 || !sym::known_less(last, span_.size)) return std::nullopt;
  return std::pair(first, last + 1);
}

std::optional<Cut> Cut::around(const std::vector<Cut>& cuts) {
  int64_t first = INT64_MAX;
  int64_t end = 0;
  for (const Cut& cut : cuts) {
    const auto bounds = cut.bounds();
    if (!bounds || cut.span_ != cuts.front().span_) return std::nullopt;
    first = std::min(first, bounds->first);
    end = std::max(end, bounds->second);
  }
  const Span& span = cuts.front().span_;
  return span.size != end - first ? std::optional(stretch(span, first, end - first)) : std::nullopt;
}

Cut Cut::stretch(const Span& span, int64_t first, int64_t count) {
  Cut cut;
  cut.span_ = span;
  cut.count_ = count;
  cut.range_ = {.start = first, .end = first + count};
  return cut;
}

Cut Cut::within(Builder& b, const Cut& wider) const {
  const int64_t offset = wider.bounds()->first;
  Cut inner = *this;
  inner.span_.size = wider.count_;
  if (indices_ == nullptr) {
    inner.range_ = {.start = bounds()->first - offset, .end = bounds()->second - offset};
    return inner;
  }
  Ints positions = *ops::constant_ints(indices_);
  for (int64_t& position : positions) position -= offset;
  inner.indices_ = b.ints(positions);
  return inner;
}

bool Cut::keeps_a_prefix() const {
  if (indices_ != nullptr) return ops::constant_ints(indices_) == Ints{0};
  return range_.start == 0 && range_.step == 1;
}

bool Cut::keeps_only_the_last() const {
  const auto is_last = [&](const Expr& index) { return index == -1 || index == span_.size - 1; };
  if (indices_ == nullptr) return is_last(range_.start) && range_.step > 0;
  return indices_->contents && indices_->contents->size() == 1 &&
         is_last(indices_->contents->front());
}

Value* Cut::apply(Builder& b, Value* x, const Span& span) const {
  const Shape shape = x->shape();
  if (!span.is_whole_axis()) x = layout::view_as(b, x, span.unfolded(shape, span.size));
  if (indices_ != nullptr) {
    Value* list = indices_->rank() == 1 ? indices_ : emit::reshape(b, indices_, {count_});
    x = emit::gather(b, x, span.own_axis(), list);
  } else {
    x = emit::slice(b, x, span.own_axis(), range_.start, range_.end, range_.step);
  }
  return span.is_whole_axis() ? x : layout::view_as(b, x, span.resized(shape, count_));
}

}  // namespace onnxsmith::opt::arithmetic
