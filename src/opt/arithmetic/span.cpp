#include "opt/arithmetic/span.h"

#include <algorithm>
#include <span>

#include "base/text.h"
#include "opt/algebra/formula.h"
#include "opt/algebra/layers.h"
#include "opt/attention/window.h"
#include "opt/layout/broadcasts.h"
#include "opt/layout/pieces.h"
#include "opt/layout/rearrangement.h"

namespace onnxsmith::opt::arithmetic {
namespace {

/// Collects, for one node and one span of its output, where the inputs have that span.
class Tracer {
 public:
  Tracer(const Node& node, const Span& span)
      : node_(node),
        span_(span),
        axis_(span.axis),
        rank_(node.output()->rank()),
        sources_(node.inputs().size()) {}

  std::optional<Sources> run() { return trace() ? std::optional(sources_) : std::nullopt; }

 private:
  /// The input must have the output's length on this axis.
  bool along(size_t index, int64_t axis) {
    const Value* input = node_.input(index);
    if (input == nullptr) return true;
    if (axis < 0 || axis >= input->rank() || input->dim(axis) != node_.output()->dim(axis_))
      return false;
    sources_[index] = span_.at(axis);
    return true;
  }

  /// The input broadcasts against the output.
  bool aligned(size_t index) {
    const Value* input = node_.input(index);
    if (input == nullptr) return true;
    const int64_t axis = axis_ - rank_ + input->rank();
    return axis < 0 || input->dim(axis) == 1 || along(index, axis);
  }

  bool all_aligned() {
    for (size_t i = 0; i < node_.inputs().size(); ++i) {
      if (!aligned(i)) return false;
    }
    return true;
  }

  bool data_only() { return along(0, axis_); }

  bool matmul() {
    const int64_t left = node_.input(0)->rank();
    const int64_t right = node_.input(1)->rank();
    if (left < 2 || right < 2) return false;
    if (axis_ == rank_ - 2) return along(0, left - 2);
    return axis_ == rank_ - 1 ? along(1, right - 1) : all_aligned();
  }

  bool gemm() {
    if (rank_ != 2) return false;  // From opset 29 on, it takes any rank.
    const bool transposed = node_.attributes.integer(axis_ == 0 ? "transA" : "transB", 0) != 0;
    return along(axis_, transposed ? 1 - axis_ : axis_) && aligned(2);
  }

  bool conv() {
    if (axis_ == 0) return data_only();
    if (axis_ == 1) return node_.attributes.integer("group", 1) == 1 && along(1, 0) && along(2, 0);
    const auto is_plain = [&](std::string_view name, int64_t index, int64_t plain) {
      const Ints values = node_.attributes.integers(name);
      return index >= std::ssize(values) || values[index] == plain;
    };
    const int64_t spatial = axis_ - 2;
    return node_.input(1)->dim(axis_) == 1 && is_plain("strides", spatial, 1) &&
           is_plain("pads", spatial, 0) && is_plain("pads", spatial + rank_ - 2, 0) && data_only();
  }

  /// A causal mask or a window makes each query's result depend on its position.
  bool attention() {
    const bool is_native = node_.is(Op::Attention);
    constexpr size_t kInputsWithoutCache = 4;
    if (is_native && (node_.inputs().size() > kInputsWithoutCache || attention::has_window(node_)))
      return false;
    if (axis_ != rank_ - 2) return !is_native && axis_ < rank_ - 3 && all_aligned();
    return node_.attributes.integer(is_native ? "is_causal" : "causal", 0) == 0 &&
           along(0, node_.input(0)->rank() - 2) && aligned(3);
  }

  bool einsum() {
    std::string equation = node_.attributes.text("equation", "");
    std::erase(equation, ' ');
    const size_t arrow = equation.find("->");
    if (arrow == std::string::npos || equation.find('.') != std::string::npos) return false;
    const auto terms = split(std::string_view(equation).substr(0, arrow), ',');
    const std::string_view result = std::string_view(equation).substr(arrow + 2);
    if (terms.size() != sources_.size() || std::ssize(result) != rank_) return false;
    const char letter = result[axis_];
    for (size_t i = 0; i < terms.size(); ++i) {
      const auto count = std::ranges::count(terms[i], letter);
      if (count > 1 || (count == 1 && !along(i, static_cast<int64_t>(terms[i].find(letter)))))
        return false;
    }
    return true;
  }

  bool gather() {
    const int64_t first = layout::axis_of(node_);
    const int64_t count = node_.input(1)->rank();
    if (axis_ < first) return data_only();
    return axis_ < first + count ? along(1, axis_ - first) : along(0, axis_ - count + 1);
  }

  bool slice() {
    const auto ranges = layout::cutting_ranges(node_);
    return ranges && std::ranges::count(*ranges, axis_, &ops::SliceRange::axis) == 0 && data_only();
  }

  bool reduction(const ops::Reduce& reduce) {
    if (reduce.keep_dims) return std::ranges::count(reduce.axes, axis_) == 0 && data_only();
    int64_t axis = axis_;
    for (const int64_t reduced : reduce.axes) axis += reduced <= axis ? 1 : 0;
    return along(0, axis);
  }

  bool norm(int64_t first_parameter_axis) {
    switch (node_.op()) {
      case Op::BatchNormalization:
        return axis_ != 1 && data_only();
      case Op::CompositeGroupNorm:
      case Op::GroupNormalization:
      case Op::InstanceNormalization:
        return axis_ == 0 && data_only();
      default:
        return axis_ < first_parameter_axis && all_aligned();
    }
  }

  bool trace() {
    if (layout::is_elementwise(node_)) return all_aligned();
    if (layout::is_view(node_)) {
      sources_[0] = span_.viewed(node_.output()->shape(), node_.input(0)->shape());
      return sources_[0].has_value();
    }
    switch (node_.op()) {
      case Op::MatMul:
        return matmul();
      case Op::Gemm:
        return gemm();
      case Op::Einsum:
        return einsum();
      case Op::Conv:
        return conv();
      case Op::ConvTranspose:
        return axis_ == 0 && data_only();
      case Op::Attention:
      case Op::CompositeAttention:
        return attention();
      case Op::AveragePool:
      case Op::GlobalAveragePool:
      case Op::GlobalMaxPool:
      case Op::MaxPool:
        return axis_ < 2 && data_only();
      case Op::LogSoftmax:
      case Op::Softmax:
        return ops::softmax_axis(node_).value_or(axis_) != axis_ && data_only();
      case Op::Transpose: {
        const auto order = ops::permutation(node_);
        return order && along(0, order->at(axis_));
      }
      case Op::Concat:
        return layout::axis_of(node_) != axis_ && all_aligned();
      case Op::Split:
        return layout::axis_of(node_) != axis_ && data_only();
      case Op::Gather:
        return gather();
      case Op::Slice:
        return slice();
      case Op::Expand:
        return aligned(0);
      default:
        break;
    }
    if (const auto reduce = ops::as_reduce(node_)) return reduction(*reduce);
    const auto axes = algebra::parameter_axes(node_);
    return axes && norm(axes->first);
  }

  const Node& node_;
  const Span& span_;
  int64_t axis_, rank_;
  Sources sources_;
};

}  // namespace

Shape Span::resized(Shape shape, const Expr& count) const {
  shape.at(axis) = outer * count * inner;
  return shape;
}

Shape Span::unfolded(Shape shape, const Expr& count) const {
  shape.at(axis) = count;
  if (inner != 1) shape.insert(shape.begin() + axis + 1, inner);
  if (outer != 1) shape.insert(shape.begin() + axis, outer);
  return shape;
}

std::optional<Span> Span::viewed(const Shape& from, const Shape& to) const {
  const auto before = [](const Shape& shape, int64_t at) {
    return sym::product(std::span(shape).first(at));
  };
  const auto after = [](const Shape& shape, int64_t at) {
    return sym::product(std::span(shape).subspan(at + 1));
  };
  if (sym::product(to) == 0) return std::nullopt;
  for (int64_t other = 0; other < std::ssize(to); ++other) {
    const auto above = sym::exact_div(before(from, axis) * outer, before(to, other));
    const auto below = sym::exact_div(inner * after(from, axis), after(to, other));
    if (above && below && *above * size * *below == to[other])
      return Span{other, *above, size, *below};
  }
  return std::nullopt;
}

std::optional<Sources> sources_of(const Node& node, const Span& span) {
  const auto is_shaped = [](const Value* x) { return x == nullptr || x->has_shape(); };
  // Where a Split has several outputs, they differ only along its own axis.
  const bool has_plain_outputs = node.is(Op::Split)
                                     ? std::ranges::all_of(node.outputs(), layout::has_shape)
                                     : algebra::has_one_output(node);
  if (!layout::is_shaped(node) || !has_plain_outputs || node.output()->contents ||
      node.inputs().size() > layout::kMostSiblings ||
      !std::ranges::all_of(node.inputs(), is_shaped)) {
    return std::nullopt;
  }
  return Tracer(node, span).run();
}

Values rebuild_resized(Builder& b, const Node& node, const Values& inputs, const Span& span,
                       const Expr& count) {
  const Shape shape = span.resized(node.output()->shape(), count);
  if (layout::is_view(node)) return {layout::view_as(b, inputs[0], shape)};
  if (node.is(Op::Expand)) return {emit::expand(b, inputs[0], shape)};
  if (node.is(Op::Slice)) return {emit::slice(b, inputs[0], *layout::cutting_ranges(node))};
  return b.copy(node, inputs);
}

bool is_layout(const Node& node) {
  using enum Op;
  return layout::is_view(node) || node.is(Concat) || node.is(Expand) || node.is(Gather) ||
         node.is(Identity) || node.is(Slice) || node.is(Split) || node.is(Transpose);
}

bool is_from_quantized(const Value* value) {
  constexpr int kLongestChain = 4;
  for (int step = 0; step < kLongestChain && value != nullptr; ++step) {
    if (algebra::is_dequantized(value)) return true;
    const Node* producer = value->producer();
    value = producer != nullptr && is_layout(*producer) ? producer->input(0) : nullptr;
  }
  return false;
}

}  // namespace onnxsmith::opt::arithmetic
