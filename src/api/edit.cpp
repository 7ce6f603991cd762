#include "api/edit.h"

#include <algorithm>

#include "api/check.h"
#include "api/destination.h"
#include "api/edit/steps.h"
#include "api/inspect/json.h"
#include "api/inspect/parts.h"
#include "api/report.h"
#include "api/stopwatch.h"
#include "base/error.h"
#include "io/onnx.h"
#include "ops/infer.h"
#include "verify/inner_types.h"

namespace onnxsmith::api {
namespace {

bool asks_to_adapt(const EditOptions& options) {
  const ImageOptions& image = options.image;
  return image.nhwc || image.uint8 || image.scale || !image.mean.empty() ||
         !image.deviation.empty() || !image.inputs.empty() || options.int32 ||
         !options.renames.empty() || !options.metadata.empty();
}

/// Each is made from the one before, and all before any is run, so that bad input fails at once.
std::vector<editing::Step> make_steps(const ir::Model& original, const EditOptions& options,
                                      EditResult& result) {
  editing::Request request{.options = options, .result = result};
  for (const auto& [from, to] : options.renames) request.aliases.emplace(to, from);
  std::vector<editing::Step> steps;
  const auto latest = [&]() -> const ir::Model& {
    return steps.empty() ? original : *steps.back().model;
  };
  for (const auto make : {editing::cut, editing::resize}) {
    if (auto step = make(latest(), request)) steps.push_back(std::move(*step));
  }
  if (asks_to_adapt(options)) steps.push_back(editing::adapt(latest(), request));
  if (steps.empty()) fail("no edit was asked for. `onnxsmith edit --help` lists them");
  return steps;
}

void check_steps(std::vector<editing::Step>& steps, const EditOptions& options,
                 EditResult& result) {
  editing::Checker checker(options.check, result);
  for (editing::Step& step : steps) {
    if (&step == &steps.back()) {
      // The last step may rename the outputs.
      std::map<std::string, double> errors;
      for (const auto& [name, error] : result.output_errors) {
        const auto renamed =
            std::ranges::find(options.renames, name, &std::pair<std::string, std::string>::first);
        errors[renamed != options.renames.end() ? renamed->second : name] = error;
      }
      result.output_errors = std::move(errors);
    }
    if (const std::string difference = step.check(checker, step.model); !difference.empty())
      throw Mismatch("the edited model differs from the original, so nothing was written: " +
                     difference);
  }
  checker.finish();
}

void write_edit_report(const std::string& path, const EditResult& result, const ir::Model& model) {
  Report report = begin_report(result.path.empty() ? "Edited model" : result.path, result);
  ReportTable changes{"Changes", {"change"}};
  for (const std::string& change : result.changes) changes.rows.push_back({change});
  report.sections.emplace_back(std::move(changes));
  report.sections.emplace_back(port_table(result.inputs, result.outputs));
  report.model = &model;
  write_report(path, report);
}

}  // namespace

EditResult edit(const Source& source, const std::optional<std::string>& path,
                const EditOptions& options) {
  const Stopwatch stopwatch;
  validate(options.check, options.verify);
  check_destination(path, options.external_data);
  if (options.report) check_report_path(*options.report);

  const std::unique_ptr<ir::Model> original = load(source).model;
  ops::infer(*original);
  EditResult result;
  std::vector<editing::Step> steps = make_steps(*original, options, result);
  if (options.verify) check_steps(steps, options, result);

  ir::Model& model = *steps.back().model;
  result.inputs = input_ports(model.graph());
  result.outputs = output_ports(model.graph());
  const std::unique_ptr<ir::Model> shown = options.report ? model.clone() : nullptr;
  verify::forget_undeclared_types(model.graph());
  result.path = path.value_or("");
  store(model, source, path, options.external_data, result.model);
  result.nodes = io::count_written_nodes(model);
  result.seconds = stopwatch.seconds();
  if (shown) write_edit_report(*options.report, result, *shown);
  return result;
}

std::string to_json(const EditResult& result) {
  Json json = encode(static_cast<const Result&>(result));
  json["inputs"] = encode(result.inputs);
  json["outputs"] = encode(result.outputs);
  json["changes"] = result.changes;
  return dump(json);
}

}  // namespace onnxsmith::api
