#include "api/bench_inputs.h"

#include <algorithm>
#include <set>
#include <utility>

#include "api/inputs.h"
#include "api/verdict.h"
#include "verify/draw.h"
#include "verify/given.h"

namespace onnxsmith::api {
namespace {

/// The symbols in the first `axes` axes of the inputs that `known` leaves open, each set to 1.
verify::Sizes ones(const ir::Graph& graph, const verify::Sizes& known, size_t axes) {
  verify::Sizes sizes;
  for (const ir::Value* input : graph.inputs()) {
    if (!input->has_shape() || input->default_value) continue;
    for (size_t axis = 0; axis < std::min(axes, input->shape().size()); ++axis) {
      for (const sym::Expr& symbol : input->shape()[axis].symbols()) {
        if (!verify::evaluate(symbol, known) && !verify::evaluate(symbol, sizes)) {
          sizes.push_back({symbol, 1});
        }
      }
    }
  }
  return sizes;
}

std::string advice(const verify::Sizes& open, const verify::Sample& sample) {
  std::vector<std::string> flags;
  for (const sym::Binding& binding : open) {
    const std::string& name = binding.symbol.as_symbol()->name;
    if (!name.empty()) flags.push_back(printable(name) + "=N");
  }
  return formatted(
      "some dynamic axes have no size, so it ran on {}. Choose with {}", sample.description,
      flags.size() == open.size() ? "--symbolic_dims " + join(flags, ",") : "--inputs");
}

}  // namespace

std::vector<NamedTensor> find_bench_inputs(const ir::Model& model, const run::Session& session,
                                           const RunOptions& options,
                                           std::vector<std::string>& warnings) {
  constexpr size_t kAllAxes = SIZE_MAX;
  const ir::Graph& graph = model.graph();
  verify::SampleOptions once = sample_options(options);
  once.rounds = 1;
  once.beyond_given = false;
  const verify::Sizes known = verify::add_sizes_of(graph, verify::fit_inputs(graph, once.given),
                                                   verify::find_named_sizes(graph, once.sizes));
  const verify::Sizes open = ones(graph, known, kAllAxes);
  const auto run = [&](const verify::Sample& sample) {
    return session.run(sample.inputs, sample.most_seconds);
  };

  verify::Samples samples;
  for (const size_t axes : {kAllAxes, size_t{1}, size_t{0}}) {
    const std::unique_ptr<ir::Model> sized = model.clone();
    bind_sizes(*sized, ones(graph, known, axes));
    samples = verify::find_samples(sized->graph(), once, run);
    if (!samples.found.empty() || open.empty()) break;
  }
  if (samples.found.empty()) fail("the model {}. Give it valid inputs or sizes", samples.failure);
  if (!open.empty()) warnings.push_back(advice(open, samples.found[0]));
  return std::move(samples.found[0].inputs);
}

void override_initializers(const ir::Graph& graph, uint64_t seed,
                           std::vector<NamedTensor>& inputs) {
  std::set<std::string> given;
  for (const NamedTensor& input : inputs) given.insert(input.name);
  for (const ir::Value* input : graph.inputs()) {
    if (!input->default_value || given.contains(input->name)) continue;
    const Tensor& initial = *input->default_value;
    const bool is_weight = is_float(initial.dtype()) && is_arithmetic(initial.dtype());
    inputs.push_back({input->name, is_weight ? verify::draw_override(initial, seed++) : initial});
  }
}

}  // namespace onnxsmith::api
