#include "api/bench.h"

#include <cmath>

#include "base/error.h"
#include "cli/flags.h"
#include "cli/printing.h"

namespace onnxsmith::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  onnxsmith bench model.onnx --symbolic_dims batch=8 --threads 4
  onnxsmith bench optimized.onnx --against model.onnx
  onnxsmith bench model.onnx 50 --profile)";

constexpr size_t kMostProfileRows = 16;

struct BenchArguments {
  std::string model;
  std::optional<std::string> against;
  api::BenchOptions options;
  CheckFlags run;
};

Arguments declare(BenchArguments& to) {
  api::BenchOptions& options = to.options;
  Arguments list = {
      word("MODEL.onnx", &to.model, "The model"),
      optional_word("N", &options.iterations,
                    "How many runs to time (default: 1000, or what fits in 5 seconds)"),
      option("--warmup", &options.warmup, "N", "Runs before those (default: 3)"),
      option("--threads", &options.threads, "N", "Threads for an operator (default: one a core)"),
      option("--against", &to.against, "B.onnx", "Take turns with this model, and give the ratio"),
      flag("--override-initializers", &options.override_initializers,
           "Also feed the initializers that are inputs"),
      flag("--profile", &options.profile,
           "Print the time by operator and by module, and write MODEL.trace.json"),
      option("--trace", &options.trace, "FILE.json", "Profile, and write the Chrome trace here"),
      flag("--debug", &options.debug, "Wait for a debugger before loading the model"),
      report_option(options.report),
  };
  add_run_flags(list, to.run);
  return list;
}

void add_rows(const std::string& heading, const std::vector<api::ProfileRow>& parts,
              std::vector<Row>& rows) {
  rows.emplace_back();
  rows.push_back({heading, "ms", "share", "calls"});
  for (const api::ProfileRow& part : parts) {
    rows.push_back({part.name, formatted("{:.3f}", part.milliseconds),
                    formatted("{:.1f}%", part.share * 100), grouped(std::llround(part.calls))});
  }
}

void print(const api::BenchResult& result) {
  std::vector<std::string> inputs;
  for (const auto& [name, tensor] : result.inputs)
    inputs.push_back(name + ": " + to_string(tensor));
  print_line(formatted("runs: {}, after {} to warm up{}{}", grouped(result.iterations),
                       grouped(result.warmup), inputs.empty() ? "" : ", on ", join(inputs, ", ")));
  print_table(api::timing_rows(result), "lrr");
  if (result.ratio) print_line(api::describe_ratio(result));
  if (!result.trace) return;
  std::vector<Row> rows;
  add_rows("operator", api::main_operators(*result.profile, kMostProfileRows), rows);
  add_rows("module", api::main_modules(*result.profile, kMostProfileRows), rows);
  rows.emplace_back();
  print_table(rows, "lrrr");
  print_line("trace: " + *result.trace);
}

int execute(const BenchArguments& arguments, const Printing& printing) {
  api::BenchOptions options = arguments.options;
  options.run = arguments.run.options();
  std::optional<api::Source> against;
  if (arguments.against) against = api::Source{.path = *arguments.against};
  const api::BenchResult result = api::bench({.path = arguments.model}, against, options);
  report(result, printing, [&] { return api::to_json(result); }, [&] { print(result); });
  return kDone;
}

}  // namespace

CommandSpec bench_command() {
  return command("bench", "Time a model in ONNX Runtime", kExamples, declare, execute);
}

}  // namespace onnxsmith::cli
