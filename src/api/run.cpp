#include "api/run.h"

#include <algorithm>
#include <cmath>

#include "api/stopwatch.h"
#include "api/verdict.h"
#include "base/error.h"
#include "io/onnx.h"
#include "ops/infer.h"

namespace onnxsmith::api {

RunResult run_model(const Source& source, const RunOptions& options) {
  const Stopwatch stopwatch;
  run::check_provider(options.provider);
  const std::unique_ptr<ir::Model> model = load(source).model;
  ops::infer(*model);
  verify::SampleOptions once = sample_options(options);
  once.rounds = 1;
  once.beyond_given = false;
  verify::validate(model->graph(), once);

  verify::SubjectOptions side = subject_options(options);
  side.deployed = true;
  side.seeds_by_name = true;
  verify::Subject subject(*model, side);
  verify::Samples samples = verify::find_samples(
      model->graph(), once, [&](const verify::Sample& sample) { return subject.run(sample); });
  if (samples.found.empty()) fail("the model {}. Give it valid inputs or sizes", samples.failure);

  RunResult result;
  result.path = source.path;
  result.nodes = io::count_written_nodes(*model);
  result.inputs = std::move(samples.found[0].inputs);
  result.outputs = std::move(samples.found[0].outputs);
  if (!options.inputs.empty() && result.inputs.size() > options.inputs.size()) {
    result.warnings.push_back("not all inputs were given, so the model also ran on " +
                              samples.found[0].description);
  }
  result.seconds = stopwatch.seconds();
  return result;
}

std::optional<Statistics> statistics(const Tensor& tensor) {
  if (!is_arithmetic(tensor.dtype())) return std::nullopt;
  std::vector<double> values = tensor.to_doubles();
  Statistics result{.min = NAN, .max = NAN, .mean = NAN};
  result.not_finite = static_cast<int64_t>(
      std::erase_if(values, [](double value) { return !std::isfinite(value); }));
  if (values.empty()) return result;
  const auto [least, greatest] = std::ranges::minmax(values);
  result.min = least;
  result.max = greatest;
  result.mean = 0;
  for (const double value : values) result.mean += value / static_cast<double>(values.size());
  return result;
}

}  // namespace onnxsmith::api
