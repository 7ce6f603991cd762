#include "api/quantize.h"

#include <algorithm>
#include <array>

#include "api/check.h"
#include "api/destination.h"
#include "api/inputs.h"
#include "api/quantize_options.h"
#include "api/report.h"
#include "api/stopwatch.h"
#include "api/target.h"
#include "base/error.h"
#include "base/progress.h"
#include "io/onnx.h"
#include "ops/infer.h"
#include "opt/opset/convert.h"
#include "opt/pipeline.h"
#include "quant/runner.h"
#include "quant/search.h"
#include "tensor/recipes.h"
#include "verify/inner_types.h"
#include "verify/samples.h"

namespace onnxsmith::api {
namespace {

using Arrays = std::vector<NamedTensor>;

/// Old exporters list every weight as an input, and a weight that may change cannot be rounded.
void freeze_weights(ir::Graph& graph, Result& result) {
  const auto is_weight = [](const ir::Value* input) {
    return input->default_value && input->default_value->rank() > 1;
  };
  if (std::ranges::none_of(graph.inputs(), is_weight)) return;
  freeze_all(graph);
  result.warnings.emplace_back("initializers that were also inputs are now constants");
}

quant::Stream stream_of(std::vector<Arrays> first, quant::Stream then) {
  return [first = std::move(first), then = std::move(then), next = size_t{0}]() mutable {
    if (next < first.size()) return std::optional(std::move(first[next++]));
    return then ? then() : std::nullopt;
  };
}

quant::Stream generated_samples(const ir::Model& model, const CheckOptions& check,
                                const run::SessionOptions& running) {
  constexpr size_t kRounds = 6;
  const run::Session session = quant::deploy(model, running);
  const verify::Samples samples = verify::find_samples(
      model.graph(), {.sizes = check.symbolic_dims, .seed = check.seed, .rounds = kRounds},
      [&](const verify::Sample& sample) {
        return session.run(sample.inputs, sample.most_seconds);
      });
  if (samples.found.empty())
    fail("{}. Give samples with --inputs (inputs= in Python)", samples.failure);
  std::vector<Arrays> sets;
  for (const verify::Sample& sample : samples.found) {
    // Each is one sample, whatever its first axis is.
    for (auto& [name, tensor] : sets.emplace_back(sample.inputs)) {
      Ints dims = tensor.dims();
      dims.insert(dims.begin(), 1);
      tensor = tensor::reshape(tensor, dims);
    }
  }
  return stream_of(std::move(sets), nullptr);
}

std::unique_ptr<ir::Model> simplify(const ir::Model& source, const quant::Batch& sample,
                                    const opt::Target& target, const QuantizeOptions& options,
                                    const quant::Options& resolved, Result& result) {
  // ONNX Runtime's fused operators would hide their weights. It fuses what it can as it loads.
  const auto rules = opt::rules_for(target.table != nullptr ? target : opt::Target());
  const int needed = lowest_opset(resolved);
  const int opset = choose_opset(target, options.opset, std::max(source.opset(), needed));
  if (opset < needed) {
    unsupported("this kind of quantization needs opset {}, not {}{}", needed, opset,
                needed == 13 ? ". With --per-tensor (per_tensor=True), 10 will do" : "");
  }
  std::unique_ptr<ir::Model> converted;
  if (opset != source.opset())
    converted = opt::convert_opset(source, opset, rules, result.warnings);

  run::SessionOptions plain = resolved.session;
  plain.optimize = false;
  plain.brief = true;
  const Arrays expected = quant::deploy(source, plain).run(sample.inputs);
  verify::Optimized optimized =
      verify::optimize_checked(converted ? *converted : source, rules, [&](const ir::Model& model) {
        return verify::compare(expected, quant::deploy(model, plain).run(sample.inputs), {});
      });
  for (const verify::Undone& undone : optimized.undone) result.warnings.push_back(undone.message);
  return std::move(optimized.model);
}

void warn_of_inner_layers(const ir::Graph& graph, Result& result) {
  const auto count = std::ranges::count_if(ir::all_nodes(graph), [&](const ir::Node* node) {
    return &node->graph() != &graph && quant::has_weights(*node);
  });
  if (count > 0) {
    result.warnings.push_back(
        formatted("layers inside If, Loop and Scan stay in float. The model has {}", count));
  }
}

void require_budget(const quant::Outcome& outcome, const quant::Options& options) {
  if (outcome.measured.bound <= options.max_error) return;
  const std::string found =
      formatted("{:.3g} ({:.3g} with the margin for new inputs), but {:g} is allowed",
                outcome.measured.error, outcome.measured.bound, options.max_error);
  if (!options.style.all_integer)
    throw Mismatch("even with every layer in float, the error is " + found);
  const std::string worst =
      outcome.layers.empty() ? "" : ". The worst layer is " + quote(outcome.layers[0].name);
  throw Mismatch("an all-integer file has an error of " + found + worst +
                 ". Raise --max-error (max_error=), or let layers stay in float");
}

void record(const quant::Outcome& outcome, QuantizeResult& result) {
  constexpr std::array kForms = {"float", "static", "dynamic", "weights8", "weights4"};
  result.quantized = outcome.why_not.empty();
  result.max_error = outcome.measured.error;
  result.error_bound = outcome.measured.bound;
  result.output_errors = outcome.measured.outputs;
  if (outcome.ranges) result.ranges = name(*outcome.ranges);
  for (const auto& [name, type, error, share, form] : outcome.layers)
    result.layers.push_back({name, type, error, share, kForms.at(static_cast<size_t>(form))});
  if (!result.quantized)
    result.warnings.push_back("nothing helps, so the model stays in float: " + outcome.why_not);
}

/// The two take turns, so that a busy machine slows both alike.
void measure_latency(const ir::Model& source, const ir::Model& model, const quant::Batch& sample,
                     const run::SessionOptions& options, QuantizeResult& result) {
  constexpr size_t kLeastRounds = 5, kMostRounds = 200;
  constexpr double kSeconds = 0.5;
  const std::array sessions = {quant::deploy(source, options), quant::deploy(model, options)};
  std::array<std::vector<double>, 2> times;
  const Stopwatch all;
  while (times[0].size() < kLeastRounds ||
         (times[0].size() < kMostRounds && all.seconds() < kSeconds)) {
    for (size_t i = 0; i < sessions.size(); ++i) {
      check_interrupt();
      const Stopwatch one;
      sessions[i].run(sample.inputs);
      times[i].push_back(one.seconds() * 1e3);
    }
  }
  for (std::vector<double>& series : times) std::ranges::sort(series);
  result.latency_before_ms = times[0][times[0].size() / 2];
  result.latency_after_ms = times[1][times[1].size() / 2];
}

}  // namespace

QuantizeResult quantize(const Source& source, const std::optional<std::string>& path,
                        const QuantizeOptions& options) {
  const Stopwatch stopwatch;
  const opt::Target target = opt::find_target(options.target, options.check.provider);
  quant::Options resolved = resolve(options, target);
  validate(options.check);
  const bool has_samples = !options.check.inputs.empty() || options.stream;
  if (!has_samples && resolved.mode != quant::Mode::Dynamic &&
      resolved.mode != quant::Mode::Weights) {
    fail(
        "calibration needs real samples: pass --inputs FILE.npz (inputs= in Python), with samples "
        "along each array's first axis. The modes 'dynamic' and 'weights' can do without");
  }
  check_destination(path, options.external_data);
  if (options.report) check_report_path(*options.report);

  const auto [model, source_bytes] = load(source);
  QuantizeResult result;
  result.budget = options.max_error;
  result.before = summarize(*model, source_bytes);
  freeze_weights(model->graph(), result);
  ops::infer(*model);
  quant::Stream stream = options.stream;
  if (!options.check.inputs.empty()) stream = stream_of({options.check.inputs}, stream);
  if (!has_samples) {
    note_unverified("the error is measured on generated inputs, and may differ on real ones",
                    options.check, result);
    stream = generated_samples(*model, options.check, resolved.session);
    resolved.smooth = resolved.correct_bias = false;
  }
  quant::Samples samples(model->graph(), stream, options.check.seed);
  if (has_samples && samples.held_out_count() == 0) {
    note_unverified("there is only one sample, so none is held out to measure the error",
                    options.check, result);
  } else if (has_samples) {
    result.verified = true;
  }

  const quant::Batch& sample = samples.first()[0];
  auto simplified = simplify(*model, sample, target, options, resolved, result);
  warn_of_inner_layers(simplified->graph(), result);
  const quant::Outcome outcome = quant::search(*model, std::move(simplified), samples, resolved);
  require_budget(outcome, resolved);
  record(outcome, result);
  result.calibration_samples = samples.calibration_count();
  result.held_out_samples = std::min(samples.held_out_count(), outcome.measured_samples);

  ir::Model& quantized = *outcome.model;
  if (!options.opset && quantized.opset() != model->opset()) {
    result.warnings.push_back(
        formatted("the opset goes from {} to {}", model->opset(), quantized.opset()));
  }
  ops::infer(quantized);
  measure_latency(*model, quantized, sample, resolved.session, result);
  hold_to_target(target, quantized, result);
  // The report shows the shapes that the file goes without.
  const auto written = quantized.clone();
  verify::forget_inner_types(written->graph());
  result.path = path.value_or("");
  const uint64_t bytes = store(*written, source, path, options.external_data, result.model);
  result.after = summarize(*written, bytes);
  result.nodes = result.after.nodes;
  result.seconds = stopwatch.seconds();
  if (options.report) write_report(*options.report, result, quantized);
  return result;
}

}  // namespace onnxsmith::api
