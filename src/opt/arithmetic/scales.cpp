// A scale goes into the weights of the layers before it, also where linear steps lie between: the
// heads, the Split, the rotary embedding and the scores of attention, or the views of a layer
// scale.
#include <algorithm>
#include <unordered_map>

#include "opt/algebra/layers.h"
#include "opt/arithmetic/demands.h"
#include "opt/arithmetic/families.h"
#include "opt/arithmetic/ledger.h"
#include "opt/arithmetic/span.h"
#include "opt/layout/rearrangement.h"

namespace onnxsmith::opt::arithmetic {
namespace {

using algebra::Doubles;

constexpr size_t kMostSteps = 32;
constexpr int64_t kLongestSplitAxis = 1 << 20;

/// One factor for all elements, or one for each position of a span.
struct Scale {
  std::optional<Span> span;
  Doubles factors;
  bool operator==(const Scale&) const = default;
};

std::optional<Scale> as_scale(const algebra::Affine& affine) {
  Scale scale{.factors = affine.scale.to_doubles()};
  if (scale.factors.size() == 1) return scale;
  const Ints& dims = affine.scale.dims();
  const int64_t axis = std::ranges::find(dims, affine.scale.size()) - dims.begin();
  if (axis == std::ssize(dims) || affine.x->dim(axis) != dims[axis]) return std::nullopt;
  scale.span = Span::whole(affine.x, axis);
  return scale;
}

std::optional<Doubles> for_each_channel(const Scale& scale, const algebra::Layer& layer) {
  if (!scale.span) return Doubles(layer.channels, scale.factors[0]);
  const auto inner = scale.span->inner.constant();
  if (scale.span->axis != layer.axis || !inner) return std::nullopt;
  Doubles factors(layer.channels);
  for (size_t i = 0; i < factors.size(); ++i)
    factors[i] = scale.factors[i / *inner % scale.factors.size()];
  return factors;
}

/// The nodes from the layers that take the scale to the value that needs it.
class Region {
 public:
  /// A product takes the scale on one `side`, if both could.
  Region(const Value* x, const Scale& scale, const ir::Graph& graph, size_t side)
      : demands_(graph), side_(side) {
    is_closed_ = ask(x, scale);
    for (Node* node = demands_.next(); node != nullptr && is_closed_; node = demands_.next())
      is_closed_ = steps_.size() < kMostSteps && take(*node);
    is_closed_ = is_closed_ && open_values_ == 0;
    std::ranges::reverse(steps_);
  }

  bool is_closed() const { return is_closed_; }

  /// Replaces `scaled` by the scaled `x`.
  Outcome build(const Value* x, Value* scaled) const {
    Outcome outcome;
    std::unordered_map<const Value*, Value*> twins;
    for (const Step& step : steps_) {
      Builder b(*step.node);
      if (step.layer) {
        twins[step.node->output()] = scaled_layer(b, *step.layer, step.factors);
        continue;
      }
      Values inputs = step.node->inputs();
      for (Value*& input : inputs) input = twins.contains(input) ? twins.at(input) : input;
      const Values outputs = b.copy(*step.node, inputs);
      for (size_t i = 0; i < outputs.size(); ++i) {
        Value* old = step.node->output(i);
        twins[old] = outputs[i];
        // The other parts of a Split are what they were.
        if (!demands_.is_asked(old)) outcome.patch.push_back({old, outputs[i]});
      }
    }
    outcome.patch.push_back({scaled, twins.at(x)});
    return outcome;
  }

 private:
  struct Step {
    Node* node;
    std::optional<algebra::Layer> layer;
    Doubles factors;
  };

  static Value* scaled_layer(Builder& b, const algebra::Layer& layer, const Doubles& factors) {
    std::optional<Doubles> bias = layer.bias() != nullptr ? bias_values(layer) : std::nullopt;
    for (size_t i = 0; bias && i < bias->size(); ++i) (*bias)[i] *= factors[i];
    const Tensor weight = algebra::Weight::of(layer)->with_outputs_scaled(factors);
    return rebuild(b, layer, layer.node->input(0), weight, bias);
  }

  bool ask(const Value* value, const Scale& scale) {
    if (!layout::has_shape(value) || value->producer() == nullptr) return false;
    open_values_ += demands_.is_asked(value) ? 0 : 1;
    demands_.add(value, scale);
    return true;
  }

  /// The factor on some parts of a Split, and 1 on the others.
  std::optional<Scale> across_split(const Node& node) const {
    const auto split = ops::as_split(node);
    const auto sizes = split ? sym::constants(split->sizes) : std::nullopt;
    if (!sizes || !sym::known_less(node.input(0)->dim(split->axis), kLongestSplitAxis))
      return std::nullopt;
    Scale whole{.span = Span::whole(node.input(0), split->axis)};
    for (size_t i = 0; i < sizes->size(); ++i) {
      if (node.output(i) == nullptr || (*sizes)[i] < 0) return std::nullopt;
      const auto part = demands_.is_asked(node.output(i)) ? demands_.agreed(node.output(i))
                                                          : Scale{.factors = {1}};
      if (!part || part->span) return std::nullopt;
      whole.factors.insert(whole.factors.end(), (*sizes)[i], part->factors[0]);
    }
    return whole.span->size == std::ssize(whole.factors) ? std::optional(whole) : std::nullopt;
  }

  /// The factor of a product that is not a weight or a table of rotations.
  const Value* scalable_factor(const Node& product) const {
    const Value* chosen = product.input(side_);
    const bool fits =
        chosen->producer() != nullptr &&
        (product.is(Op::MatMul) || chosen->type.shape == product.output()->type.shape);
    return fits ? chosen : product.input(1 - side_);
  }

  bool pass(const Node& node, const Scale& scale) {
    if (layout::is_view(node) || node.is(Op::Transpose) || node.is(Op::Neg)) {
      if (!scale.span) return ask(node.input(0), scale);
      const auto sources = sources_of(node, *scale.span);
      return sources && sources->front() && ask(node.input(0), {sources->front(), scale.factors});
    }
    if (scale.span) return false;
    switch (node.op()) {
      case Op::Add:
      case Op::Sub:
      case Op::Concat:
        return std::ranges::all_of(node.inputs(), [&](const Value* x) { return ask(x, scale); });
      case Op::Mul:
      case Op::MatMul:
        return node.input(0) != node.input(1) && ask(scalable_factor(node), scale);
      case Op::Expand:
      case Op::Gather:
      case Op::Slice:
      case Op::Split:
        return ask(node.input(0), scale);
      default:
        return false;
    }
  }

  bool take(Node& node) {
    open_values_ -=
        std::ranges::count_if(node.outputs(), [&](const Value* x) { return demands_.is_asked(x); });
    const auto scale = demands_.agreed(node);
    if (!scale) {
      const auto whole = node.is(Op::Split) ? across_split(node) : std::nullopt;
      steps_.push_back({.node = &node});
      return whole && ask(node.input(0), *whole);
    }
    const auto layer = algebra::producing_layer(node.output());
    if (!layer || !algebra::Weight::of(*layer)) {
      steps_.push_back({.node = &node});
      return pass(node, *scale);
    }
    const auto factors = for_each_channel(*scale, *layer);
    if (!factors || !bias_values(*layer) || is_from_quantized(layer->node->input(0))) return false;
    steps_.push_back({&node, layer, *factors});
    return true;
  }

  Demands<Scale> demands_;
  size_t side_;
  std::vector<Step> steps_;
  /// Asked of a producer that has not had its turn, or lies in another graph.
  int64_t open_values_ = 0;
  bool is_closed_ = false;
};

Outcome merge_scale_into_weights(Builder& b, Node& node) {
  const auto affine = algebra::as_affine(&node);
  // In half precision, where a scale stands keeps values in range.
  if (!affine || affine->shifts || affine->x->dtype() != DType::Float32 ||
      affine->x->only_reader() == nullptr || affine->x->shape() != node.output()->type.shape ||
      algebra::ends_formula(node)) {
    return no_match();
  }
  const auto scale = as_scale(*affine);
  if (!scale || !algebra::is_moderate(scale->factors, DType::Float32)) return no_match();
  for (const size_t side : {0, 1}) {
    const Region region(affine->x, *scale, node.graph(), side);
    if (!region.is_closed()) continue;
    const Ledger ledger(b);
    return ledger.if_less_work(region.build(affine->x, node.output()));
  }
  return no_match();
}

}  // namespace

void add_scale_rules(Rules& rules) {
  // Attention is recognized first: a fused one takes its scale for nothing.
  rules.push_back(
      {"merge_scale_into_weights",
       "Split(Reshape(MatMul(x, w))) * c -> the same with w scaled; also past rotations "
       "and scores",
       Exactness::Rounding,
       {Op::Mul, Op::Div},
       merge_scale_into_weights,
       /*late=*/true});
}

}  // namespace onnxsmith::opt::arithmetic
