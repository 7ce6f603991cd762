#include "api/optimize.h"

#include <algorithm>
#include <array>

#include "api/check.h"
#include "api/destination.h"
#include "api/half.h"
#include "api/inputs.h"
#include "api/report/findings.h"
#include "api/stopwatch.h"
#include "api/target.h"
#include "base/error.h"
#include "io/onnx.h"
#include "ops/infer.h"
#include "opt/opset/convert.h"
#include "opt/pipeline.h"
#include "opt/structure/rules.h"
#include "verify/inner_types.h"

namespace onnxsmith::api {
namespace {

/// Before it, operators broadcast in another way.
constexpr int kOldestOpset = 7;

bool predates_rules(const ir::Model& model) {
  return model.opset() < kOldestOpset &&
         std::ranges::any_of(
             model.graph().nodes(), [](const ir::Node* node) { return !node->is(ir::Op::Other); });
}

/// Makes the changes that the user asked for, which verification takes as given.
void prepare(ir::Model& model, const OptimizeOptions& options) {
  if (options.freeze_initializers) freeze_all(model.graph());
  fix_shapes(model, options.shapes);
  ops::infer(model);
  if (!options.shapes.empty()) declare_output_sizes(model);
}

verify::Optimized rewrite_model(std::unique_ptr<ir::Model> model, const opt::Target& target,
                                const std::vector<rewrite::Rule>& rules,
                                const OptimizeOptions& options, Result& result) {
  std::unique_ptr<ir::Model> original;
  if (const int opset = choose_opset(target, options.opset, model->opset());
      opset != model->opset()) {
    original = std::move(model);
    model = opt::convert_opset(*original, opset, rules, result.warnings);
  }
  if (options.verify)
    return optimize_verified(*model, rules, options.check, result, options.explain, original.get());
  verify::Optimized optimized{.model = std::move(model),
                              .journal = {.keep_refusals = options.explain}};
  opt::optimize(*optimized.model, rules, optimized.journal);
  return optimized;
}

void hint_at_freezing(const ir::Graph& graph, Result& result) {
  const auto count = std::ranges::count_if(
      graph.inputs(), [](const ir::Value* input) { return input->default_value.has_value(); });
  if (count == 0) return;
  result.warnings.push_back(
      formatted("{} initializer{} also listed as input, which keeps rules from treating {} as "
                "constant. To allow that, pass "
                "--freeze-initializers (freeze_initializers=True)",
                count, count == 1 ? " is" : "s are", count == 1 ? "it" : "them"));
}

}  // namespace

OptimizeResult optimize(const Source& source, const std::optional<std::string>& path,
                        const OptimizeOptions& options) {
  const Stopwatch stopwatch;
  const opt::Target target = opt::find_target(options.target, options.check.provider);
  validate(options.check, options.verify);
  std::vector<rewrite::Rule> rules = opt::rules_for(target, options.skip);
  if (options.fold_limit) opt::limit_folding(rules, *options.fold_limit);
  rules.insert(rules.begin(), options.extra_rules.begin(), options.extra_rules.end());
  check_destination(path, options.external_data);
  if (options.report) check_report_path(*options.report);

  auto [model, bytes] = load(source);
  OptimizeResult result;
  if (predates_rules(*model)) {
    const std::string cause = formatted("the model has opset {}, but rules need {} or later",
                                        model->opset(), kOldestOpset);
    if (options.opset.value_or(model->opset()) != model->opset()) {
      unsupported("{}. Raise it with onnx.version_converter first", cause);
    }
    result.warnings.push_back(cause + ", so it is left as it is");
    rules.clear();
  }
  result.before = summarize(*model, bytes);
  prepare(*model, options);
  hint_at_freezing(model->graph(), result);
  const bool writes_inner_types =
      options.value_info.value_or(verify::declares_inner_types(model->graph()));
  verify::Optimized optimized = rewrite_model(std::move(model), target, rules, options, result);
  record_rules(optimized, result);
  if (options.fp16)
    optimized.model = to_half(*optimized.model, target, options.verify, options.check, result);
  hold_to_target(target, *optimized.model, result);
  if (!writes_inner_types) verify::forget_inner_types(optimized.model->graph());

  result.path = path.value_or("");
  bytes = store(*optimized.model, source, path, options.external_data, result.model);
  result.after = summarize(*optimized.model, bytes);
  result.nodes = result.after.nodes;
  result.seconds = stopwatch.seconds();
  if (options.report) {
    ops::infer(*optimized.model);
    write_report(*options.report, rewrite_report("Optimization of " + file_name(source.path),
                                                 result, *optimized.model, options.check));
  }
  return result;
}

std::vector<RuleInfo> list_rules() {
  constexpr std::array<std::string_view, 3> kExactness = {"exact", "rounding", "approximate"};
  std::vector<RuleInfo> rules;
  for (const rewrite::Rule& rule : opt::known_rules()) {
    rules.push_back({rule.name, kExactness.at(static_cast<size_t>(rule.exactness)), rule.summary});
  }
  return rules;
}

}  // namespace onnxsmith::api
