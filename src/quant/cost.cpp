#include "quant/cost.h"

#include <algorithm>

#include "quant/weights.h"

namespace onnxsmith::quant {
namespace {

/// Fitted to ONNX Runtime's kernels for AVX2, where integers gain the least.
struct Rates {
  /// For each multiply-add: in a dense layer, in narrow groups, and depthwise.
  double dense, grouped, depthwise;
  /// For each weight. Loading them bounds a layer with few positions.
  double weight;
  double output;
};
constexpr Rates kFloatRates = {
    .dense = 1, .grouped = 2.3, .depthwise = 2.3, .weight = 6, .output = 5};
constexpr Rates kIntegerRates = {
    .dense = 0.5, .grouped = 4, .depthwise = 2.6, .weight = 1.3, .output = 9};
constexpr int64_t kNarrowGroup = 16;

// For each element.
constexpr double kPointwise = 8;
constexpr double kQuantize = 6;
/// Integer convolutions keep channels last, and float ones in blocks.
constexpr double kChangeLayout = 10;
/// What a link saves by working on bytes.
constexpr double kLinkSaving = 3;

double size_in_bytes(const Part& part, Form form) {
  const auto weights = static_cast<double>(part.matrix.size());
  if (form == Form::Weights4) return weights * (0.5 + 4.0 / kWeightBlock);
  return form == Form::Float ? 4 * weights : weights;
}

double time_of(const Part& part, double positions, const Rates& rates) {
  double rate = rates.dense;
  if (part.groups > 1 && part.inputs < kNarrowGroup)
    rate = part.inputs == 1 ? rates.depthwise : rates.grouped;
  return std::max(positions * rate, rates.weight) * static_cast<double>(part.matrix.size()) +
         positions * static_cast<double>(part.outputs()) * rates.output;
}

double conversion_cost(const Calibration& calibration, const Plan& plan) {
  const Regions regions = calibration.regions->find(plan);
  std::vector<uint32_t> integer_uses(regions.rounded.size());
  std::vector<bool> is_image(regions.rounded.size());
  for (size_t i = 0; i < plan.size(); ++i) {
    const Layer& layer = calibration.layers[i];
    if (plan[i] != Form::Static) continue;
    integer_uses[layer.input] += layer.parts.size();
    if (layer.kind == Kind::Convolution) is_image[layer.input] = true;
  }
  double cost = 0;
  for (const Link* link : regions.links) {
    for (const size_t input : link->inputs) ++integer_uses[input];
    if (!link->keeps_grid && !link->outputs.empty())
      cost -= kLinkSaving * calibration.values.at(link->outputs[0]).elements;
  }
  for (const auto& [id, observed] : calibration.values) {
    if (regions.entered[id])
      cost += observed.elements * (kQuantize + (is_image[id] ? kChangeLayout : 0));
    if (regions.rounded[id] && integer_uses[id] < calibration.model->value(id).uses().size())
      cost += observed.elements * (kQuantize + kChangeLayout);
  }
  return cost;
}

}  // namespace

double layer_cost(const Calibration& calibration, size_t layer, Form form, Mode mode) {
  const LayerInput& input = calibration.inputs[layer];
  double cost = 0;
  for (const Part& part : calibration.layers[layer].parts) {
    cost += mode == Mode::Weights
                ? size_in_bytes(part, form)
                : time_of(part, input.positions, form == Form::Float ? kFloatRates : kIntegerRates);
  }
  if (mode == Mode::Weights || form == Form::Float) return cost;
  const auto& [shift, factors] = input.smoothing;
  const int passes = (shift.empty() ? 0 : 1) + (factors.empty() ? 0 : 1);
  // A static layer's own input is a matter of the regions.
  const bool converts = form == Form::Dynamic || passes > 0;
  return cost + input.observed.elements * (passes * kPointwise + (converts ? kQuantize : 0));
}

double plan_cost(const Calibration& calibration, const Plan& plan, Mode mode) {
  double cost = mode == Mode::Weights ? 0 : conversion_cost(calibration, plan);
  for (size_t i = 0; i < plan.size(); ++i) cost += layer_cost(calibration, i, plan[i], mode);
  return cost;
}

Plan without_losses(const Calibration& calibration, Plan plan, Mode mode) {
  double cost = plan_cost(calibration, plan, mode);
  for (bool changed = true; changed;) {
    changed = false;
    for (Form& form : plan) {
      if (form == Form::Float) continue;
      const Form was = std::exchange(form, Form::Float);
      const double lower = plan_cost(calibration, plan, mode);
      if (lower < cost) {
        cost = lower;
        changed = true;
      } else {
        form = was;
      }
    }
  }
  return plan;
}

}  // namespace onnxsmith::quant
