// Operators that slide a window pad their input themselves.
#include <algorithm>

#include "emit/floats.h"
#include "opt/algebra/formula.h"

namespace onnxsmith::opt::algebra {
namespace {

/// A Pad that only widens the spatial axes of a window's input.
struct Padding {
  Value* x = nullptr;
  double value = 0;
  /// As the `pads` attribute: all the beginnings, then all the ends.
  Ints added, own;
  /// Set if there is a Pad, but of another kind.
  std::string_view refusal;

  Ints total() const {
    Ints sums = own;
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += added[i];
    return sums;
  }
};

bool all_are(std::span<const int64_t> values, int64_t wanted) {
  return std::all_of(values.begin(), values.end(), [=](int64_t value) { return value == wanted; });
}

Padding padding_before(const Node& window) {
  const Node* node = window.input(0)->producer(Op::Pad);
  const auto pad = node != nullptr ? ops::as_pad(*node) : std::nullopt;
  if (!pad || pad->begin.size() < 3) return {};
  const auto begin = sym::constants(pad->begin);
  const auto end = sym::constants(pad->end);
  if (!begin || !end) return {.refusal = "the pad widths are not constant"};
  if (pad->mode != "constant" || !pad->value)
    return {.refusal = "Pad does not fill with a constant"};

  Padding padding{.x = node->input(0), .value = *pad->value};
  for (const Ints& side : {*begin, *end}) {
    if (!all_are(std::span(side).first(2), 0)) return {.refusal = "Pad widens batch or channels"};
    if (*std::min_element(side.begin(), side.end()) < 0) return {.refusal = "a negative Pad crops"};
    padding.added.insert(padding.added.end(), side.begin() + 2, side.end());
  }
  if (window.attributes.text("auto_pad", "NOTSET").starts_with("SAME")) {
    return {.refusal = "auto_pad excludes explicit pads"};
  }
  padding.own = window.attributes.integers("pads", Ints(padding.added.size(), 0));
  return padding.own.size() == padding.added.size() ? padding : Padding{};
}

Outcome repad(Builder& b, const Node& node, Value* x, Ints pads, ir::Attributes attributes) {
  attributes.erase("auto_pad");
  attributes.set("pads", std::move(pads));
  Values inputs = node.inputs();
  inputs[0] = x;
  return replace(node, b.op(node.op(), inputs, std::move(attributes)));
}

Outcome merge_pad_into_conv(Builder& b, Node& node) {
  const Padding padding = padding_before(node);
  if (padding.x == nullptr) return refuse(padding.refusal);
  // ConvInteger pads with its zero point.
  const Value* zero_point = node.is(Op::ConvInteger) ? node.input(2) : nullptr;
  if (zero_point != nullptr ? ops::constant_scalar(zero_point) != padding.value
                            : padding.value != 0) {
    return refuse("Conv pads only with zeros");
  }
  if (!node.is(Op::ConvTranspose))
    return repad(b, node, padding.x, padding.total(), node.attributes);

  // Its pads crop the output, to which each zero of the input adds one stride.
  const size_t rank = padding.own.size() / 2;
  const Ints strides = node.attributes.integers("strides", Ints(rank, 1));
  if (node.attributes.has("output_shape") || strides.size() != rank) return no_match();
  Ints pads = padding.own;
  for (size_t i = 0; i < pads.size(); ++i) {
    pads[i] -= padding.added[i] * strides[i % rank];
    if (pads[i] < 0) return refuse("ConvTranspose crops less than Pad adds");
  }
  return repad(b, node, padding.x, pads, node.attributes);
}

bool is_never_negative(const Value* x) {
  const Node* node = x->producer();
  if (node == nullptr) return false;
  const auto clip = ops::as_clip(*node);
  if (clip) return clip->min.value_or(-1) >= 0 && clip->max.value_or(0) >= 0;
  return node->is(Op::Relu) || node->is(Op::Abs) || node->is(Op::HardSigmoid);
}

Outcome merge_pad_into_pool(Builder& b, Node& node) {
  const Padding padding = padding_before(node);
  if (padding.x == nullptr) return refuse(padding.refusal);
  if (!has_one_output(node)) return refuse("the indices count the padding");
  if (node.attributes.integer("ceil_mode", 0) != 0) {
    return refuse("ceil_mode drops a window that starts in the padding");
  }
  const Ints pads = padding.total();
  const Ints kernel = node.attributes.integers("kernel_shape");
  if (kernel.size() * 2 != pads.size()) return no_match();
  bool meets_input = all_are(node.attributes.integers("dilations"), 1);
  for (size_t i = 0; i < pads.size(); ++i) meets_input &= pads[i] < kernel[i % kernel.size()];
  if (!meets_input) return refuse("a window could hold nothing but padding");
  for (size_t i = 0; i < kernel.size(); ++i) {
    const bool widened = node.input(0)->dim(2 + i) != padding.x->dim(2 + i);
    if (widened && !padding.x->dim(2 + i).presumed_positive()) {
      return refuse("a pool takes no empty input");
    }
  }

  ir::Attributes attributes = node.attributes;
  if (node.is(Op::MaxPool)) {
    if (padding.value != -emit::kInfinite &&
        !(padding.value <= 0 && is_never_negative(padding.x))) {
      return refuse("MaxPool pads with minus infinity");
    }
  } else if (padding.value != 0) {
    return refuse("the pool pads only with zeros");
  } else if (node.is(Op::AveragePool)) {
    if (attributes.integer("count_include_pad", 0) == 0 && !all_are(padding.own, 0)) {
      return refuse("the pool would have to count only some of its padding");
    }
    attributes.set("count_include_pad", 1);
  }
  return repad(b, node, padding.x, pads, std::move(attributes));
}

/// ONNX Runtime keeps its blocked layout across a pool, but not across a reduction.
Outcome mean_to_global_pool(Builder& b, Node& node) {
  const auto mean = as_reduction(node.output(), Op::ReduceMean);
  if (!mean || mean->axes != Ints{2, 3} || mean->x->rank() != 4) return no_match();
  if (mean->x->dtype() != DType::Float32 || mean->x->producer(Op::Transpose) != nullptr)
    return no_match();
  for (const sym::Expr& size : std::span(mean->x->shape()).subspan(1)) {
    if (!size.presumed_positive()) return refuse("a pool takes no empty input");
  }
  return replace(node, b.op(Op::GlobalAveragePool, {mean->x}));
}

}  // namespace

void add_window_rules(Rules& rules) {
  rules.insert(rules.end(), {{"merge_pad_into_conv",
                              "Conv(Pad(x), w) -> Conv(x, w) with wider pads",
                              Exactness::Rounding,
                              {Op::Conv, Op::ConvInteger, Op::ConvTranspose},
                              merge_pad_into_conv},
                             {"merge_pad_into_pool",
                              "AveragePool(Pad(x)) -> AveragePool(x) with wider pads; also MaxPool",
                              Exactness::Rounding,
                              {Op::AveragePool, Op::LpPool, Op::MaxPool},
                              merge_pad_into_pool},
                             {"mean_to_global_pool",
                              "ReduceMean(x) over height and width -> GlobalAveragePool(x)",
                              Exactness::Rounding,
                              {Op::ReduceMean},
                              mean_to_global_pool}});
}

}  // namespace onnxsmith::opt::algebra
