// A nearest upsample only repeats pixels, so what works on each pixel alone can come before it.
#include <algorithm>
#include <array>
#include <unordered_set>

#include "emit/arithmetic.h"
#include "ops/arguments.h"
#include "opt/arithmetic/families.h"
#include "opt/arithmetic/ledger.h"
#include "opt/arithmetic/sinking.h"
#include "opt/arithmetic/span.h"
#include "opt/layout/pieces.h"
#include "tensor/recipes.h"

namespace onnxsmith::opt::arithmetic {
namespace {

constexpr size_t kSizesInput = 3;

/// The axes whose scale is not 1. One that keeps its size may still have its pixels moved.
std::optional<Ints> scaled_axes(const Node& node) {
  const int64_t rank = node.output()->rank();
  if (node.is(Op::CompositeResize)) {
    Ints axes = ops::all_axes(rank);
    return Ints(axes.begin() + 2, axes.end());
  }
  Ints axes = ops::normalize_axes(node.attributes.integers("axes", ops::all_axes(rank)), rank);
  if (node.input(kSizesInput) != nullptr) {
    std::erase_if(axes, [&](int64_t i) { return node.input(0)->dim(i) == node.output()->dim(i); });
    return axes;
  }
  std::vector<double> scales;
  if (const auto* listed = node.attributes.get<std::vector<float>>("scales")) {
    scales.assign(listed->begin(), listed->end());
  } else if (const auto given =
                 ops::constant_tensor(node.input(node.inputs().size() > 2 ? 2 : 1))) {
    scales = given->to_doubles();
  }
  if (scales.size() != axes.size()) return std::nullopt;
  Ints scaled;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (scales[i] != 1) scaled.push_back(axes[i]);
  }
  return scaled;
}

/// A resize that copies each element of its result from its input.
class Nearest : public Repetition {
 public:
  static std::optional<Nearest> of(const Node* node) {
    using enum Op;
    if (node == nullptr || !(node->is(Resize) || node->is(Upsample) || node->is(CompositeResize)) ||
        !layout::is_shaped(*node)) {
      return std::nullopt;
    }
    const ir::Attributes& attributes = node->attributes;
    // TensorFlow's mappings extrapolate, or shift an axis even at a scale of 1.
    if (!attributes.text("mode", "nearest").starts_with("nearest") ||
        attributes.text("coordinate_transformation_mode", "").starts_with("tf_") ||
        attributes.text("keep_aspect_ratio_policy", "stretch") != "stretch") {
      return std::nullopt;
    }
    auto axes = scaled_axes(*node);
    if (!axes || axes->empty()) return std::nullopt;
    return Nearest(*node, std::move(*axes));
  }

  /// For each input, whether it has the resized axes. Nothing unless the node works pixel by pixel.
  std::optional<std::vector<bool>> pixel_inputs(const Node& node) const {
    const Value* output = node.output();
    if (!layout::has_shape(output) || output->rank() != resize_->output()->rank() ||
        output->dtype() != resize_->output()->dtype() || is_layout(node)) {
      return std::nullopt;
    }
    std::optional<std::vector<bool>> common;
    for (const int64_t axis : axes_) {
      const auto sources = sources_of(node, Span::whole(output, axis));
      if (!sources || output->dim(axis) != resize_->output()->dim(axis)) return std::nullopt;
      std::vector<bool> has_axis;
      for (const auto& source : *sources) {
        if (source && source->axis != axis) return std::nullopt;
        has_axis.push_back(source.has_value());
      }
      if (common && common != has_axis) return std::nullopt;
      common = has_axis;
    }
    return common;
  }

  std::optional<std::vector<bool>> admit(const Node& reader) override {
    auto is_small = pixel_inputs(reader);
    for (size_t i = 0; is_small && i < is_small->size(); ++i) {
      if ((*is_small)[i] != is_resized(reader.input(i))) return std::nullopt;
    }
    if (is_small) resized_.insert(reader.output());
    return is_small;
  }

  Value* shrink(Builder& /*b*/, const Value& input) const override {
    return input.producer()->input(0);
  }

  Values rebuild(Builder& b, const Node& node, const Values& inputs) const override {
    return b.copy(node, inputs);
  }

  Value* restore(Builder& b, Value* small, const Value& output) const override {
    Values inputs = resize_->inputs();
    inputs[0] = small;
    if (resize_->input(kSizesInput) != nullptr && output.shape() != resize_->output()->shape()) {
      Shape sizes;
      for (const int64_t axis : resize_->attributes.integers("axes", ops::all_axes(output.rank())))
        sizes.push_back(output.dim(axis));
      inputs[kSizesInput] = b.vector(sizes);
    }
    return b.copy(*resize_, inputs)[0];
  }

 private:
  Nearest(const Node& resize, Ints axes) : resize_(&resize), axes_(std::move(axes)) {}

  /// Whether it comes from the region, or from a resize that picks the same pixels.
  bool is_resized(const Value* value) const {
    if (value == nullptr) return false;
    if (resized_.contains(value)) return true;
    const Node* other = value->producer(resize_->op());
    return other != nullptr && other->attributes == resize_->attributes &&
           other->input(0)->type.shape == resize_->input(0)->type.shape &&
           std::equal(other->inputs().begin() + 1, other->inputs().end(),
                      resize_->inputs().begin() + 1, resize_->inputs().end());
  }

  const Node* resize_;
  Ints axes_;
  std::unordered_set<const Value*> resized_;
};

Outcome sink_upsample(Builder& b, Node& node) {
  auto nearest = Nearest::of(&node);
  if (!nearest) return no_match();
  const Ledger ledger(b);
  return ledger.if_less_work(sink(*node.output(), *nearest));
}

/// The Conv's result, with one part of its input, whose channels start at `first`, done small.
Value* split_conv(Builder& b, const Node& conv, size_t part, int64_t first,
                  const Nearest& nearest) {
  Values others = conv.input(0)->producer()->inputs();
  const Value* large = others[part];
  others.erase(others.begin() + static_cast<ptrdiff_t>(part));
  const Value* weight = conv.input(1);
  const Tensor& all = *weight->constant();
  const int64_t end = first + *large->dim(1).constant();
  const std::array rest = {tensor::slice(all, 1, 0, first),
                           tensor::slice(all, 1, end, all.dims()[1] - end)};
  Values inputs = conv.inputs();
  inputs[0] = emit::concat(b, others, 1);
  inputs[1] = b.model().new_constant(tensor::concat(rest, 1), weight->name);
  Value* own = b.model().new_constant(tensor::slice(all, 1, first, end - first), weight->name);
  Value* small = b.copy(conv, {nearest.shrink(b, *large), own})[0];
  return emit::add(b, b.copy(conv, inputs)[0], nearest.restore(b, small, *conv.output()));
}

/// The neck of a YOLO, and a U-Net's skip connection.
Outcome split_conv_of_concat(Builder& b, Node& node) {
  const Node* concat = layout::concat_producer(node.input(0), 1);
  if (concat == nullptr || concat->inputs().size() < 2 || node.input(1)->constant() == nullptr ||
      node.attributes.integer("group", 1) != 1 || bits(node.input(0)->dtype()) < 32) {
    return no_match();
  }
  int64_t first = 0;
  for (size_t i = 0; i < concat->inputs().size(); ++i) {
    const Value* part = concat->input(i);
    const auto channels = part->dim(1).constant();
    if (!channels) break;
    const auto nearest = Nearest::of(part->producer());
    const auto has_pixels = nearest ? nearest->pixel_inputs(node) : std::nullopt;
    if (has_pixels && has_pixels->front() && part->producer()->input(0)->dim(1) == *channels) {
      if (is_from_quantized(part->producer()->input(0))) return refuse(kIsQuantized);
      const Ledger ledger(b);
      return ledger.if_less_work(replace(node, split_conv(b, node, i, first, *nearest)));
    }
    first += *channels;
  }
  return no_match();
}

}  // namespace

void add_upsample_rules(Rules& rules) {
  rules.push_back({"compute_before_upsample",
                   "f(Resize(x)) -> Resize(f(x)) for nearest mode, pointwise f and 1x1 Conv",
                   Exactness::Rounding,
                   {Op::Resize, Op::Upsample, Op::CompositeResize},
                   sink_upsample});
  // The BatchNormalization behind the Conv is merged first.
  rules.push_back({"split_conv_of_upsample",
                   "Conv1x1(Concat(Resize(x), y)) -> Resize(Conv1x1(x)) + Conv1x1(y)",
                   Exactness::Rounding,
                   {Op::Conv},
                   split_conv_of_concat,
                   /*late=*/true});
}

}  // namespace onnxsmith::opt::arithmetic
