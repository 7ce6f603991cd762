#include "api/inspect.h"

#include <algorithm>

#include "api/inputs.h"
#include "api/inspect/parts.h"
#include "api/report.h"
#include "api/stopwatch.h"
#include "base/error.h"
#include "io/metadata.h"
#include "ops/infer.h"
#include "opt/pipeline.h"

namespace onnxsmith::api {
namespace {

/// The work of a function depends on the shapes at each call.
std::unique_ptr<ir::Model> with_functions_inlined(const ir::Model& model) {
  std::unique_ptr<ir::Model> copy = model.clone();
  const auto rule = std::ranges::find(opt::all_rules(), "inline_function", &rewrite::Rule::name);
  rewrite::Journal journal;
  rewrite::run(*copy, {&*rule, 1}, journal);
  return copy;
}

Overview read_header(const ir::Model& model) {
  io::Description description = io::description_of(model);
  Overview overview{
      .ir_version = model.ir_version,
      .model_version = description.model_version,
      .producer = std::string(trim(model.producer_name + " " + model.producer_version)),
      .graph_name = model.graph().name,
      .domain = std::move(description.domain),
      .doc_string = std::move(description.doc_string),
      .metadata = io::metadata_of(model)};
  for (const auto& [domain, version] : model.opset_imports)
    overview.opsets.emplace_back(domain.empty() ? "ai.onnx" : domain, version);
  return overview;
}

Overview survey(const Source& source, const Loaded& loaded, const InspectOptions& options,
                std::vector<std::string>& warnings) {
  ir::Model& model = *loaded.model;
  Overview overview = read_header(model);
  overview.path = source.path;
  overview.summary = summarize(model, loaded.bytes);
  fix_shapes(model, options.shapes);
  ops::infer(model);
  overview.inputs = input_ports(model.graph());
  overview.outputs = output_ports(model.graph());
  const auto inlined = model.functions.empty() ? nullptr : with_functions_inlined(model);
  count_costs(inlined ? *inlined : model, options, overview, warnings);
  if (options.target) {
    overview.misfits.emplace();
    for (auto& [node, reason] : opt::find_misfits(opt::find_target(*options.target), model))
      overview.misfits->push_back({node != nullptr ? describe(*node) : "", std::move(reason)});
  }
  return overview;
}

/// Of two models, one may have fixed an axis that the other leaves open.
void check_axis_names(const InspectOptions& options, const InspectResult& result) {
  std::vector<std::string> known;
  for (const Overview* model : {&result.model, result.other ? &*result.other : &result.model}) {
    for (const auto& [name, size] : model->sizes) {
      if (std::ranges::count(known, name) == 0) known.push_back(name);
    }
  }
  for (const auto& [name, size] : options.symbolic_dims) {
    if (std::ranges::count(known, name) > 0) continue;
    fail("the model has no dynamic axis {}.{} It has {}", quote(name), suggest(name, known),
         known.empty() ? "none" : printable(join(known, ", ")));
  }
}

}  // namespace

InspectResult inspect(const Source& source, const std::optional<Source>& other,
                      const InspectOptions& options) {
  const Stopwatch stopwatch;
  if (options.depth.value_or(0) < 0)
    fail("the depth is {}, but cannot be negative", *options.depth);
  if (options.report) check_report_path(*options.report);
  InspectResult result;
  Loaded loaded = load(source);
  result.model = survey(source, loaded, options, result.warnings);
  if (other) {
    for (std::string& warning : result.warnings) warning.insert(0, "in the first model, ");
    std::vector<std::string> warnings;
    loaded = load(*other);
    result.other = survey(*other, loaded, options, warnings);
    for (const std::string& warning : warnings)
      result.warnings.push_back("in the second model, " + warning);
    result.differences = find_differences(result.model, *result.other);
  }
  check_axis_names(options, result);
  result.path = source.path;
  result.nodes = result.model.summary.nodes;
  result.seconds = stopwatch.seconds();
  if (options.report) write_inspection_report(*options.report, result, *loaded.model);
  return result;
}

}  // namespace onnxsmith::api
