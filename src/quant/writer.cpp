#include "quant/writer.h"

#include <algorithm>
#include <unordered_map>

#include "base/progress.h"
#include "base/text.h"
#include "ops/schema.h"
#include "quant/units.h"
#include "tensor/recipes.h"

namespace onnxsmith::quant {
namespace {

using ir::Op;

/// The first node that may read a value of the main graph.
ir::Node& place_after(const ir::Value& value) {
  ir::Graph& graph = *value.graph();
  ir::Node* next = value.producer() != nullptr ? value.producer()->next() : graph.first();
  return next != nullptr ? *next : graph.end();
}

/// The new value takes over the uses, and the name that users know from the float model.
void supersede(ir::Value& old, ir::Value* by) {
  by->type = old.type;
  if (old.producer() != nullptr) by->name = std::exchange(old.name, {});
  old.replace_with(by);
}

/// Whether a constant operand is data, as a Clip's bounds or a Resize's scales are not.
bool rounds_constants(const ir::Node& node) {
  constexpr std::array kOps = {Op::Concat, Op::Conv,   Op::ConvTranspose,      Op::Gather,
                               Op::Gemm,   Op::MatMul, Op::LayerNormalization, Op::Einsum};
  return (ops::is_pointwise(node.op()) && !node.is(Op::Clip) && !node.is(Op::Pow)) ||
         std::ranges::count(kOps, node.op()) > 0;
}

/// Gives what is left of the smoothing.
Smoothing fold(const Smoothing& smoothing, const AffineSource& source) {
  const auto update = [&](const ir::Use& use, bool shifts) {
    const ir::Value& old = *use.node->input(use.index);
    Tensor value = *old.constant();
    if (shifts) value = tensor::subtract(value, float_vector(smoothing.shift));
    if (!smoothing.factors.empty()) value = tensor::divide(value, float_vector(smoothing.factors));
    use.node->set_input(use.index, use.node->graph().model().new_constant(value, old.name));
  };
  update(source.gain, false);
  if (source.offset) update(*source.offset, !smoothing.shift.empty());
  if (source.offset || smoothing.shift.empty()) return {};
  Smoothing rest{.shift = smoothing.offsets()};
  for (float& shift : rest.shift) shift = -shift;
  return rest;
}

/// Makes layers that shared their weights in float share them as integers.
void merge_equal_weights(ir::Model& model) {
  std::unordered_multimap<uint64_t, ir::Value*> seen;
  for (size_t id = 0; id < model.value_count(); ++id) {
    ir::Value& value = model.value(id);
    const Tensor* levels = value.constant();
    if (levels == nullptr || value.unused() || levels->rank() < 2 || bits(levels->dtype()) > 8)
      continue;
    const auto [first, end] = seen.equal_range(levels->fingerprint());
    const auto twin = std::find_if(
        first, end, [&](const auto& entry) { return *entry.second->constant() == *levels; });
    if (twin != end) {
      value.replace_with(twin->second);
    } else {
      seen.emplace(levels->fingerprint(), &value);
    }
  }
}

/// Writes one plan into a copy of the model.
class PlanWriter {
 public:
  PlanWriter(const Calibration& calibration, const Plan& plan, Ranges ranges, const Style& style,
             bool unsigned_weights)
      : calibration_(calibration),
        model_(calibration.model->clone()),
        regions_(calibration.regions->find(plan)),
        style_(style),
        unsigned_weights_(unsigned_weights) {
    for (const auto& [id, observed] : calibration.values) grids_[id] = observed.grid(ranges);
    for (const Link* link : regions_.links) {
      if (!link->keeps_grid) continue;
      for (const size_t output : link->outputs) grids_[output] = grids_.at(link->inputs[0]);
    }
    for (const LayerInput& input : calibration.inputs)
      smoothed_grids_.push_back(input.observed.grid(ranges));
  }

  void round_activations() {
    for (const auto& [id, observed] : calibration_.values) {
      if (regions_.rounded[id]) round_for_all(model_->value(id));
      if (!regions_.entered[id]) continue;
      ir::Value& value = model_->value(id);
      entries_[id] = writer(place_after(value)).round(&value, grids_.at(id));
    }
    for (const Link* link : regions_.links) connect(*link);
  }

  void write_layer(size_t index, Form form, WeightCache& weights) {
    const Layer& layer = calibration_.layers[index];
    const Feed feed = prepare_input(index, form);
    for (const Part& part : layer.parts) {
      ir::Value* sum = writer(model_->node(part.node))
                           .apply(layer, part, form, feed, weights.get(index, part, form));
      supersede(model_->value(part.sum), sum);
    }
  }

  std::unique_ptr<ir::Model> finish() {
    ir::remove_dead_nodes(model_->graph());
    merge_equal_weights(*model_);
    std::erase_if(model_->graph().initializers,
                  [](const ir::Value* value) { return value->constant() != nullptr; });
    return std::move(model_);
  }

 private:
  NodeWriter writer(ir::Node& anchor) const {
    return NodeWriter(anchor, style_, unsigned_weights_);
  }

  bool is_joined_activation(size_t id) const {
    const ir::Node* producer = calibration_.model->value(id).producer();
    const ir::Value* before = producer != nullptr ? producer->input(0) : nullptr;
    return before != nullptr && after_activation(*before) == id && !regions_.rounded[before->id()];
  }

  void round_for_all(ir::Value& value) {
    const Grid& grid = grids_.at(value.id());
    ir::Value* source = &value;
    // An unsigned grid that starts at zero clips as the activation does, and ends no later.
    if (!style_.symmetric && grid.zero_point == 0 && is_joined_activation(value.id()))
      source = value.producer()->input(0);
    ir::Value* rounded = writer(place_after(value)).round(nullptr, grid);
    supersede(value, rounded);
    rounded->producer()->input(0)->producer()->set_input(0, source);
  }

  void connect(const Link& link) {
    ir::Node& node = model_->node(link.node);
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const ir::Value* input = node.input(i);
      if (input == nullptr) continue;
      const Tensor* constant = input->constant();
      if (entries_.contains(input->id()) && std::ranges::count(link.inputs, input->id()) > 0) {
        node.set_input(i, entries_.at(input->id()));
      } else if (constant != nullptr && constant->dtype() == DType::Float32 &&
                 rounds_constants(node)) {
        node.set_input(i, writer(node).round_constant(*input));
      }
    }
  }

  Feed prepare_input(size_t index, Form form) {
    const Layer& layer = calibration_.layers[index];
    ir::Node& node = model_->node(layer.parts[0].node);
    if (layer.kind == Kind::Table) return {.value = node.input(1)};
    Smoothing smoothing = calibration_.inputs[index].smoothing;
    if (form == Form::Static && smoothing.empty()) {
      return {.value = regions_.rounded[layer.input] ? node.input(0) : entries_.at(layer.input),
              .grid = grids_.at(layer.input)};
    }
    if (!smoothing.empty() && !regions_.rounded[layer.input]) {
      if (const auto source = find_affine_source(*model_, layer))
        smoothing = fold(smoothing, *source);
    }
    NodeWriter before = writer(node);
    return before.feed(before.smooth(node.input(0), smoothing), form, smoothed_grids_[index]);
  }

  const Calibration& calibration_;
  std::unique_ptr<ir::Model> model_;
  Regions regions_;
  Style style_;
  bool unsigned_weights_;
  std::unordered_map<size_t, Grid> grids_;
  std::vector<Grid> smoothed_grids_;
  std::unordered_map<size_t, ir::Value*> entries_;
};

}  // namespace

std::unique_ptr<ir::Model> ModelWriter::write(const Plan& plan, Ranges ranges, bool to_measure) {
  PlanWriter writer(calibration_, plan, ranges, options_.style,
                    to_measure && options_.style.full_range);
  writer.round_activations();
  for (size_t i = 0; i < plan.size(); ++i) {
    check_interrupt();
    if (plan[i] != Form::Float) writer.write_layer(i, plan[i], weights_);
  }
  return writer.finish();
}

std::string ModelWriter::switch_name(size_t layer) {
  return formatted("onnxsmith.switch.{}", layer);
}

std::unique_ptr<ir::Model> ModelWriter::write_switchable(const Plan& plan, Ranges ranges) {
  auto model = calibration_.model->clone();
  ir::Graph& graph = model->graph();
  const Style& style = options_.style;
  for (size_t index = 0; index < plan.size(); ++index) {
    const Form form = plan[index];
    if (form == Form::Float) continue;
    const Layer& layer = calibration_.layers[index];
    const LayerInput& input = calibration_.inputs[index];
    ir::Value* is_on =
        graph.add_input(switch_name(index), ir::Type::tensor(DType::Bool, ir::Shape()));
    for (const Part& part : layer.parts) {
      ir::Value& output = model->value(part.output);
      ir::Graph* on = model->new_graph(graph.opset);
      ir::Graph* off = model->new_graph(graph.opset);
      ir::Node* choice = graph.insert(place_after(output), Op::If, {is_on},
                                      {{"then_branch", on}, {"else_branch", off}}, 1);
      on->owner = off->owner = choice;
      supersede(output, choice->output());

      NodeWriter writer(on->end(), style, style.full_range);
      ir::Value* x = model->value(layer.input).current();
      const Feed feed = layer.kind == Kind::Table ? Feed{.value = x}
                                                  : writer.feed(writer.smooth(x, input.smoothing),
                                                                form, input.observed.grid(ranges));
      ir::Value* y = writer.apply(layer, part, form, feed, weights_.get(index, part, form));
      if (part.output != part.sum) {
        ir::Values inputs = output.producer()->inputs();
        inputs[0] = y;
        y = writer.op(output.producer()->op(), inputs, output.producer()->attributes);
      }
      if (form == Form::Static && layer.kind == Kind::Convolution && !style.inputs_only)
        y = writer.round(y, calibration_.values.at(part.output).grid(ranges));
      for (const auto& [branch, result] :
           {std::pair(on, y), std::pair(off, NodeWriter(off->end()).op(Op::Identity, {&output}))}) {
        result->type = ir::Type::tensor(DType::Float32);
        branch->name = branch == on ? "quantized" : "float";
        branch->add_output(result, {});
      }
    }
  }
  return model;
}

}  // namespace onnxsmith::quant
