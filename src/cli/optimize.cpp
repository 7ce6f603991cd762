#include "api/optimize.h"

#include <algorithm>
#include <cstdio>
#include <map>
#include <utility>

#include "api/counts.h"
#include "api/json.h"
#include "base/error.h"
#include "cli/flags.h"
#include "cli/printing.h"

namespace onnxsmith::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  onnxsmith optimize model.onnx small.onnx
  onnxsmith optimize model.onnx small.onnx --shape images:1,3,224,224
  onnxsmith optimize model.onnx small.onnx --inputs real.npz --require-verified
  onnxsmith optimize --list-rules)";

struct OptimizeArguments {
  std::string input, output;
  std::vector<std::string> shapes, skip;
  bool freeze_initializers = false;
  std::optional<int> fold_limit;
  bool value_info = false, no_value_info = false;
  bool explain = false;
  bool list_rules = false;
  WriteFlags write;
  std::optional<std::string> report;
  CheckFlags check;
};

Arguments declare(OptimizeArguments& to) {
  Arguments list = {
      optional_word("IN.onnx", &to.input, "The model"),
      optional_word("OUT.onnx", &to.output, "Where to write the result; may be IN.onnx"),
      option("--shape", &to.shapes, "INPUT:N,N,...",
             "Fix an input's dynamic axes first; AXIS=N fixes one axis"),
      flag("--freeze-initializers", &to.freeze_initializers,
           "Treat initializers that are also inputs as constants"),
      option("--skip", &to.skip, "RULE,...", "Leave these rules out"),
      option("--fold-limit", &to.fold_limit, "BYTES",
             "Fold ConstantOfShape, Expand and Tile up to this size"),
      flag("--value-info", &to.value_info, "Write the types of inner tensors"),
      flag("--no-value-info", &to.no_value_info, "Write none (default: as the source does)"),
      flag("--explain", &to.explain, "Say why near matches were refused"),
      flag("--list-rules", &to.list_rules, "List the rules and exit"),
      report_option(to.report),
  };
  add_write_flags(list, to.write, "Convert to this opset, exactly or not at all");
  add_check_flags(list, to.check);
  return list;
}

void print_rule_list(const Printing& printing) {
  const std::vector<api::RuleInfo> rules = api::list_rules();
  if (printing.json) {
    std::puts(api::to_json(rules).c_str());
    return;
  }
  std::vector<Row> rows;
  for (const auto& [name, exactness, summary] : rules) {
    rows.push_back({std::string(name), std::string(exactness), std::string(summary)});
  }
  print_table(rows, "lll");
}

void print_sizes(const api::Summary& before, const api::Summary& after) {
  const auto row = [](const std::string& label, int64_t was, int64_t is) {
    return Row{label, grouped(was), grouped(is),
               is == was ? "" : (is > was ? "+" : "") + grouped(is - was)};
  };
  std::vector<Row> rows = {{"", "before", "after"}};
  for (const auto& [type, count] : api::side_by_side(before.operators, after.operators))
    rows.push_back(row(type, count.first, count.second));
  rows.push_back(row("nodes", before.nodes, after.nodes));
  rows.push_back(row("parameters", before.parameters, after.parameters));
  rows.push_back({"size", human_bytes(before.bytes), human_bytes(after.bytes)});
  print_table(rows, "lrrr");
}

void print_refusals(const std::vector<api::Omission>& refusals) {
  std::map<std::string, std::vector<std::string>> nodes;
  for (const auto& [rule, node, reason] : refusals)
    nodes[rule + " refused: " + reason].push_back(node);
  print_line("");
  if (nodes.empty()) print_line("No rule refused a near match.");
  print_findings(nodes, "");
}

std::vector<std::string> rule_names(const std::vector<std::string>& lists) {
  std::vector<std::string> names;
  for (std::string list : lists) {
    std::ranges::replace(list, ' ', ',');
    std::ranges::replace(list, '-', '_');
    for (const std::string_view name : split(list, ',')) {
      if (!name.empty()) names.emplace_back(name);
    }
  }
  return names;
}

int execute(const OptimizeArguments& arguments, const Printing& printing) {
  if (arguments.list_rules) {
    print_rule_list(printing);
    return kDone;
  }
  if (arguments.input.empty() || arguments.output.empty()) {
    fail("optimize needs a model and a path to write to: onnxsmith optimize IN.onnx OUT.onnx");
  }
  if (arguments.fold_limit.value_or(0) < 0) fail("--fold-limit cannot be negative");
  const api::OptimizeOptions options{
      .opset = arguments.write.opset,
      .target = arguments.write.target,
      .fp16 = arguments.write.fp16,
      .verify = !arguments.write.no_verify,
      .freeze_initializers = arguments.freeze_initializers,
      .shapes = arguments.shapes,
      .skip = rule_names(arguments.skip),
      .fold_limit = arguments.fold_limit,
      .value_info = arguments.value_info != arguments.no_value_info
                        ? std::optional(arguments.value_info)
                        : std::nullopt,
      .explain = arguments.explain,
      .external_data = arguments.write.external_data ? std::optional(true) : std::nullopt,
      .report = arguments.report,
      .check = arguments.check.options(),
  };
  const api::OptimizeResult result =
      api::optimize({.path = arguments.input}, arguments.output, options);
  const auto print_text = [&] {
    print_sizes(result.before, result.after);
    print_counts({"rule", "applied"}, result.rules);
    if (arguments.explain) print_refusals(result.refusals);
    print_line("");
    print_line(formatted("Wrote {} in {:.2f} s: {}", result.path, result.seconds, verdict(result)));
  };
  report(result, printing, [&] { return api::to_json(result); }, print_text);
  return kDone;
}

}  // namespace

CommandSpec optimize_command() {
  return command("optimize", "Simplify a model, and verify the result", kExamples, declare,
                 execute);
}

}  // namespace onnxsmith::cli
