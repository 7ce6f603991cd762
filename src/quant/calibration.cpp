#include "quant/calibration.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/progress.h"
#include "ops/views.h"
#include "quant/equalize.h"
#include "quant/runner.h"
#include "quant/units.h"

namespace onnxsmith::quant {
namespace {

bool may_be_static(const Options& options) {
  return options.mode == Mode::Auto || options.mode == Mode::Static;
}

bool is_usable(Kind kind, const Options& options) {
  if (options.mode == Mode::Weights || options.style.all_integer) return true;
  if (kind == Kind::Convolution) return may_be_static(options);
  // On a CPU, a transposed convolution has no integer kernel, and a table has nothing to compute.
  return kind == Kind::Product || (kind == Kind::Transposed && options.style.inputs_only);
}

std::vector<Layer> usable_layers(const ir::Model& model, const Options& options) {
  std::vector<Layer> layers = find_layers(model, !options.style.all_integer);
  std::erase_if(layers, [&](const Layer& layer) { return !is_usable(layer.kind, options); });
  return layers;
}

/// A copy of a model that gives some of its tensors.
class Observer {
 public:
  explicit Observer(const ir::Model& model) : copy_(model.clone()) {}

  ir::Model& model() { return *copy_; }
  /// Gives its position among the results.
  size_t watch(size_t id) {
    const auto [place, is_new] = positions_.try_emplace(id, values_.size());
    if (is_new) values_.push_back(&copy_->value(id));
    return place->second;
  }
  size_t position(size_t id) const { return positions_.at(id); }
  size_t size() const { return values_.size(); }

  void start(const run::SessionOptions& options) {
    expose(*copy_, values_);
    if (!values_.empty()) session_ = deploy(*copy_, options);
  }
  std::vector<NamedTensor> run(const Batch& batch) const {
    check_interrupt();
    return session_ ? session_->run(batch.inputs) : std::vector<NamedTensor>();
  }

 private:
  std::unique_ptr<ir::Model> copy_;
  ir::Values values_;
  std::map<size_t, size_t> positions_;
  std::optional<run::Session> session_;
};

tensor::ChannelMoments moments_of_input(const ir::Model& model, const Layer& layer,
                                        const Tensor& input) {
  tensor::ChannelMoments moments = tensor::channel_moments(input, layer.channel_axis(input.rank()));
  const auto is_finite = [](const tensor::Moments& x) { return std::isfinite(x.squares); };
  if (!std::ranges::all_of(moments.channels, is_finite)) {
    fail("on a calibration sample, the input of {} holds NaN or infinity. Check the samples",
         ir::describe(model.node(layer.parts[0].node)));
  }
  return moments;
}

std::vector<Halves> survey(const ir::Model& model, std::span<const Layer> layers,
                           std::span<const Batch> samples, const Options& options) {
  Observer observer(model);
  for (const Layer& layer : layers) {
    if (layer.kind != Kind::Table) observer.watch(layer.input);
  }
  observer.start(options.session);
  std::vector<Halves> inputs(layers.size());
  Progress progress("Looking for outliers", samples.size());
  for (size_t sample = 0; sample < samples.size(); ++sample, progress.advance()) {
    const std::vector<NamedTensor> seen = observer.run(samples[sample]);
    for (size_t i = 0; i < layers.size(); ++i) {
      if (layers[i].kind == Kind::Table) continue;
      const Tensor& input = seen[observer.position(layers[i].input)].tensor;
      inputs[i][sample % 2].add(moments_of_input(model, layers[i], input));
    }
  }
  return inputs;
}

void smooth(Calibration& found, std::span<const Batch> samples, const Options& options) {
  constexpr double kWorthFolding = 1.05;
  constexpr double kWorthANode = 1.3;
  const std::vector<Halves> moments = survey(*found.model, found.layers, samples, options);
  const std::vector<bool> equalized = equalize(*found.model, found.layers, moments, options.style);
  if (std::ranges::count(equalized, true) > 0) found.layers = usable_layers(*found.model, options);
  // The nodes that smooth would compute in float.
  if (options.style.all_integer) return;
  for (size_t i = 0; i < found.layers.size(); ++i) {
    const Layer& layer = found.layers[i];
    if (layer.kind != Kind::Product || equalized[i]) continue;
    check_interrupt();
    const Reader reader{&layer, &moments[i]};
    const bool folds = find_affine_source(*found.model, layer).has_value();
    found.inputs[i].smoothing = choose_smoothing(
        {&reader, 1}, {.shifts = true, .least_gain = folds ? kWorthFolding : kWorthANode},
        options.style);
  }
}

Observed summarize(const tensor::Histogram& histogram, double elements, size_t samples,
                   const Options& options) {
  Observed observed{.elements = elements / samples};
  for (size_t i = 0; i < observed.grids.size(); ++i)
    observed.grids[i] = choose_grid(histogram, elements, static_cast<Ranges>(i), options);
  return observed;
}

/// Rounding can then stand in for a Clip from zero.
void stay_below_clip(const ir::Value& value, Observed& observed) {
  const ir::Node* producer = value.producer(ir::Op::Clip);
  const std::optional<ops::Clip> clip =
      producer != nullptr ? ops::as_clip(*producer) : std::nullopt;
  if (!clip || clip->min != 0.0 || !(clip->max > 0.0)) return;
  for (Grid& grid : observed.grids) grid.scale = std::min<float>(grid.scale, *clip->max / 255);
}

void observe(Calibration& found, Samples& samples, const Options& options) {
  const std::vector<Layer>& layers = found.layers;
  Observer observer(*found.model);
  std::vector<std::optional<size_t>> inputs(layers.size());
  for (size_t i = 0; i < layers.size(); ++i) {
    if (layers[i].kind == Kind::Table) continue;
    NodeWriter writer(observer.model().graph().end());
    ir::Value* input = &observer.model().value(layers[i].input);
    inputs[i] = observer.watch(writer.smooth(input, found.inputs[i].smoothing)->id());
  }
  if (may_be_static(options)) {
    const Regions regions = found.regions->find(Plan(layers.size(), Form::Static));
    for (size_t id = 0; id < regions.rounded.size(); ++id) {
      if (regions.rounded[id] || regions.entered[id]) found.values[id];
    }
  }
  for (const Layer& layer : layers) {
    if (layer.kind == Kind::Convolution) found.values[layer.parts[0].output];
  }
  for (const auto& [id, observed] : found.values) observer.watch(id);
  observer.start(options.session);

  std::vector<tensor::Histogram> histograms(observer.size());
  std::vector<double> elements(observer.size());
  std::vector<tensor::ChannelMoments> moments(layers.size());
  const size_t known = samples.known_count();
  Progress progress("Calibrating", known);
  size_t count = 0;
  samples.for_each([&](const Batch& sample) {
    const std::vector<NamedTensor> seen = observer.run(sample);
    for (size_t i = 0; i < seen.size(); ++i) {
      if (may_be_static(options)) histograms[i].add(seen[i].tensor);
      elements[i] += static_cast<double>(seen[i].tensor.size());
    }
    for (size_t i = 0; i < layers.size(); ++i) {
      if (inputs[i])
        moments[i].add(moments_of_input(*found.model, layers[i], seen[*inputs[i]].tensor));
    }
    if (++count < known) progress.advance();
  });

  std::vector<Observed> observed;
  for (size_t i = 0; i < histograms.size(); ++i)
    observed.push_back(summarize(histograms[i], elements[i], count, options));
  for (auto& [id, value] : found.values) {
    value = observed[observer.position(id)];
    if (!options.style.symmetric) stay_below_clip(found.model->value(id), value);
  }
  for (size_t i = 0; i < layers.size(); ++i) {
    if (!inputs[i]) continue;
    LayerInput& input = found.inputs[i];
    const Part& part = layers[i].parts[0];
    input.observed = observed[*inputs[i]];
    input.positions = layers[i].kind == Kind::Convolution
                          ? found.values[part.output].elements / part.outputs()
                          : input.observed.elements / layers[i].channels();
    for (const tensor::Moments& channel : moments[i].channels)
      input.means.push_back(channel.sum / std::max<int64_t>(moments[i].count, 1));
  }
}

}  // namespace

Calibration::Calibration(std::unique_ptr<ir::Model> float_model, Samples& samples,
                         const Options& options)
    : model(std::move(float_model)), layers(usable_layers(*model, options)), inputs(layers.size()) {
  if (options.smooth && options.mode != Mode::Weights) smooth(*this, samples.first(), options);
  std::vector<bool> smoothed;
  for (const LayerInput& input : inputs) smoothed.push_back(!input.smoothing.empty());
  regions.emplace(*model, layers, std::move(smoothed), options.style);
  observe(*this, samples, options);
}

}  // namespace onnxsmith::quant
