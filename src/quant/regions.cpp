#include "quant/regions.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

namespace onnxsmith::quant {
namespace {

using ir::Op;

bool is_activation(const ir::Value* value) {
  return value != nullptr && value->constant() == nullptr && value->dtype() == DType::Float32 &&
         value->type.kind == ir::Type::Kind::Tensor;
}

bool only_moves(const ir::Node& node) {
  switch (node.op()) {
    case Op::Flatten:
    case Op::Reshape:
    case Op::Slice:
    case Op::Split:
    case Op::Squeeze:
    case Op::Transpose:
    case Op::Unsqueeze:
      return true;
    case Op::MaxPool:
      return node.output(1) == nullptr;
    case Op::Resize:
      return node.attributes.text("mode", "nearest") == "nearest";
    default:
      return false;
  }
}

/// ONNX Runtime has an integer kernel for each of these.
bool computes_on_integers(const ir::Node& node) {
  constexpr std::array kOps = {Op::Add,         Op::Mul,     Op::Concat,   Op::GlobalAveragePool,
                               Op::AveragePool, Op::Sigmoid, Op::LeakyRelu};
  return std::ranges::count(kOps, node.op()) > 0 &&
         std::ranges::all_of(node.inputs(), is_activation);
}

Link make_link(const ir::Node& node) {
  Link link{.node = node.id(), .keeps_grid = only_moves(node) && is_activation(node.input(0))};
  for (const ir::Value* input : node.inputs()) {
    if (is_activation(input)) link.inputs.push_back(input->id());
    if (link.keeps_grid) break;
  }
  for (const ir::Value* output : node.outputs()) {
    if (is_activation(output))
      link.outputs.push_back(node.is(Op::Add) ? after_activation(*output) : output->id());
  }
  return link;
}

}  // namespace

RegionFinder::RegionFinder(const ir::Model& model, std::span<const Layer> layers,
                           std::vector<bool> smoothed, const Style& style)
    : layers_(layers),
      smoothed_(std::move(smoothed)),
      style_(style),
      value_count_(model.value_count()),
      always_(value_count_) {
  if (style.all_integer) {
    link_everything(model);
  } else if (!style.inputs_only) {
    for (const ir::Node* node : model.graph().nodes()) {
      if ((only_moves(*node) && is_activation(node->input(0))) || computes_on_integers(*node))
        links_.push_back(make_link(*node));
    }
  }
}

/// Floats that come from shapes alone, such as the scales of a Resize, are no data.
void RegionFinder::link_everything(const ir::Model& model) {
  std::vector<bool> is_data(value_count_);
  for (const ir::Value* input : model.graph().inputs()) {
    is_data[input->id()] = !input->default_value;
    always_[input->id()] = is_data[input->id()] && is_activation(input) && !input->unused();
  }
  std::unordered_set<size_t> in_layers;
  for (const Layer& layer : layers_) {
    for (const Part& part : layer.parts) {
      in_layers.insert({part.node, model.value(part.output).producer()->id()});
      always_[part.output] = true;
    }
  }
  const auto reads_data = [&](const ir::Value* value) {
    return value != nullptr && is_data[value->id()];
  };
  for (const ir::Node* node : model.graph().nodes()) {
    const bool is_fed = in_layers.contains(node->id()) ||
                        std::ranges::any_of(node->inputs(), reads_data) ||
                        std::ranges::any_of(ir::captured_values(*node), reads_data);
    if (!is_fed || node->is(Op::Shape) || node->is(Op::Size)) continue;
    for (const ir::Value* output : node->outputs()) {
      if (output != nullptr) is_data[output->id()] = true;
    }
    const bool is_joined = node->output() != nullptr && always_[node->output()->id()];
    if (is_joined || in_layers.contains(node->id())) continue;
    Link link = make_link(*node);
    if (node->is(Op::Resize)) link.inputs.resize(std::min<size_t>(link.inputs.size(), 1));
    for (const size_t output : link.outputs) always_[output] = true;
    links_.push_back(std::move(link));
  }
}

Regions RegionFinder::find(const Plan& plan) const {
  Regions regions{.rounded = always_, .entered = std::vector<bool>(value_count_)};
  std::vector<bool>& rounded = regions.rounded;
  std::vector<bool>& entered = regions.entered;
  for (size_t i = 0; i < plan.size(); ++i) {
    if (plan[i] != Form::Static || layers_[i].kind == Kind::Table) continue;
    if (!smoothed_[i]) entered[layers_[i].input] = true;
    if (layers_[i].kind == Kind::Convolution && !style_.inputs_only)
      rounded[layers_[i].parts[0].output] = true;
  }

  // A link works on integers if it gets them and leads to a static layer.
  std::vector<bool> wanted = entered;
  const auto is_wanted = [&](size_t value) { return wanted[value]; };
  for (const Link& link : links_ | std::views::reverse) {
    if (std::ranges::none_of(link.outputs, is_wanted)) continue;
    for (const size_t input : link.inputs) wanted[input] = true;
  }
  const auto is_rounded = [&](size_t value) { return rounded[value]; };
  const auto is_at_hand = [&](size_t value) { return rounded[value] || entered[value]; };
  for (const Link& link : links_) {
    const bool pays = std::ranges::any_of(link.outputs, is_wanted) &&
                      std::ranges::any_of(link.inputs, is_rounded) &&
                      std::ranges::all_of(link.inputs, is_at_hand);
    if (!pays && !style_.all_integer) continue;
    regions.links.push_back(&link);
    for (const size_t input : link.inputs) entered[input] = true;
    for (const size_t output : link.outputs) rounded[output] = true;
  }
  for (size_t value = 0; value < value_count_; ++value)
    entered[value] = entered[value] && !rounded[value];
  return regions;
}

}  // namespace onnxsmith::quant
