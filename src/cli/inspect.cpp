#include "api/inspect.h"

#include <algorithm>
#include <map>

#include "api/sizes_text.h"
#include "base/text.h"
#include "cli/flags.h"
#include "cli/ports.h"

namespace onnxsmith::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  onnxsmith inspect model.onnx
  onnxsmith inspect model.onnx --symbolic-dims batch=8 --depth 3
  onnxsmith inspect model.onnx --target opencv
  onnxsmith inspect before.onnx after.onnx)";

constexpr size_t kLongestText = 100;
constexpr int64_t kMostModulesListed = 30;

struct InspectArguments {
  std::string model;
  std::optional<std::string> other;
  std::vector<std::string> symbolic_dims;
  api::InspectOptions options;
};

Arguments declare(InspectArguments& to) {
  return {
      word("MODEL.onnx", &to.model, "The model"),
      optional_word("B.onnx", &to.other, "A second model: list the differences"),
      option("--symbolic_dims,--symbolic-dims", &to.symbolic_dims, "NAME=N,...",
             "Sizes at which to count multiply-adds"),
      option("--shape", &to.options.shapes, "INPUT:N,N,...", "Fix an input's dynamic axes first"),
      option("--depth", &to.options.depth, "N", "How many levels of modules to list"),
      option("--target", &to.options.target, "T", "List what this runtime would not take"),
      report_option(to.options.report),
  };
}

/// `--json` has the whole text.
std::string shortened(const std::string& text) { return cut_short(text, kLongestText); }

std::string counted_at(const api::Overview& model) {
  std::vector<std::string> sizes;
  for (const auto& [name, size] : model.sizes) sizes.push_back(formatted("{}={}", name, size));
  return sizes.empty() ? "" : " at " + join(sizes, ", ");
}

void print_header(const api::Overview& model) {
  std::vector<std::string> opsets;
  for (const auto& [domain, version] : model.opsets)
    opsets.push_back(formatted("{} {}", domain, version));
  const bool tells_formula =
      !model.sizes.empty() && model.multiply_adds_formula.size() <= kLongestText;
  std::vector<Row> rows = {
      {"opsets", formatted("{} (IR version {})", join(opsets, ", "), model.ir_version)},
      {"producer", shortened(model.producer)},
      {"domain", shortened(model.domain)},
      {"version", model.model_version != 0 ? std::to_string(model.model_version) : ""},
      {"doc string", shortened(model.doc_string)},
      {"size", human_bytes(model.summary.bytes)},
      {"nodes", grouped(model.summary.nodes)},
      {"parameters",
       formatted("{} ({})", grouped(model.summary.parameters), human_bytes(model.weight_bytes))},
      {"multiply-adds", grouped(model.multiply_adds) + counted_at(model)},
      {"", tells_formula && model.multiply_adds > 0 ? model.multiply_adds_formula : ""}};
  for (const auto& [key, value] : model.metadata)
    rows.push_back({"metadata", shortened(key + " = " + value)});
  std::erase_if(rows, [](const Row& row) { return row[1].empty(); });
  print_table(rows, "ll");
}

/// The deepest level whose list still fits a screen.
int fitting_depth(const std::vector<api::ModuleCost>& modules) {
  std::map<int, int64_t> counts;
  for (const api::ModuleCost& module : modules) ++counts[module.depth];
  int depth = 1;
  int64_t listed = 0;
  for (const auto& [level, count] : counts) {
    listed += count;
    if (listed <= kMostModulesListed) depth = level;
  }
  return depth;
}

void print_modules(const api::Overview& model, std::optional<int> asked_depth) {
  if (model.modules.empty()) return;
  const int depth = asked_depth.value_or(fitting_depth(model.modules));
  std::vector<Row> rows = {{},
                           {"module", "nodes", "parameters", "bytes", "multiply-adds", "share"}};
  for (const api::ModuleCost& module : model.modules) {
    if (module.depth > depth) continue;
    const double share = 100.0 * static_cast<double>(module.multiply_adds) /
                         static_cast<double>(model.multiply_adds);
    rows.push_back({std::string(2 * (module.depth - 1), ' ') + shortened(module.name),
                    grouped(module.nodes), grouped(module.parameters), human_bytes(module.bytes),
                    grouped(module.multiply_adds),
                    module.multiply_adds > 0 ? formatted("{:.1f}%", share) : ""});
  }
  print_table(rows, "lrrrrr");
}

void print_misfits(const api::Overview& model, const std::string& target) {
  print_line("");
  print_line(model.path +
             (model.misfits->empty() ? " fits " + target + "." : " does not fit " + target + ":"));
  std::map<std::string, std::vector<std::string>> nodes;
  for (const auto& [node, reason] : *model.misfits) nodes[reason].push_back(node);
  print_findings(nodes, "  ");
}

void print_differences(const api::InspectResult& result, std::optional<int> asked_depth) {
  const api::Overview& other = *result.other;
  const int depth = asked_depth.value_or(
      std::min(fitting_depth(result.model.modules), fitting_depth(other.modules)));
  std::map<std::string, int> depths;
  for (const api::Overview* model : {&result.model, &other}) {
    for (const api::ModuleCost& module : model->modules) depths[module.name] = module.depth;
  }
  std::vector<Row> rows = {{"", "", result.model.path, other.path}};
  for (const auto& [kind, name, first, second] : result.differences) {
    if (kind == "module" && depths[name] > depth) continue;
    rows.push_back(
        {kind, shortened(name), shortened(first.value_or("-")), shortened(second.value_or("-"))});
  }
  if (result.differences.empty()) {
    print_line("No differences in inputs, outputs, opsets, metadata or counts.");
  } else {
    print_table(rows, "llll");
    print_line("");
  }
  if (result.model.sizes != other.sizes) {
    print_line(
        formatted("Multiply-adds are counted{}, and{}.",
                  result.model.sizes.empty() ? " at the fixed sizes" : counted_at(result.model),
                  other.sizes.empty() ? " at the fixed sizes" : counted_at(other)));
  }
  print_line("Weights are not read: `onnxsmith verify` compares what the models compute.");
}

int execute(const InspectArguments& arguments, const Printing& printing) {
  api::InspectOptions options = arguments.options;
  options.symbolic_dims = api::parse_symbolic_dims(arguments.symbolic_dims);
  std::optional<api::Source> other;
  if (arguments.other) other = {.path = *arguments.other};
  const api::InspectResult result = api::inspect({.path = arguments.model}, other, options);
  const auto print_text = [&] {
    if (result.other) {
      print_differences(result, options.depth);
    } else {
      print_ports(result.model.inputs, result.model.outputs);
      print_line("");
      print_header(result.model);
      print_counts({"operator", "nodes"}, result.model.summary.operators);
      print_modules(result.model, options.depth);
    }
    if (options.target) print_misfits(result.model, *options.target);
    if (options.target && result.other) print_misfits(*result.other, *options.target);
  };
  report(result, printing, [&] { return api::to_json(result); }, print_text);
  return kDone;
}

}  // namespace

CommandSpec inspect_command() {
  return command("inspect", "Show what is in a model, or how two differ", kExamples, declare,
                 execute);
}

}  // namespace onnxsmith::cli
