#include "api/bench.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <map>
#include <numeric>
#include <utility>

#include "api/bench_inputs.h"
#include "api/deploy.h"
#include "api/memory_watch.h"
#include "api/pairing.h"
#include "api/stopwatch.h"
#include "base/progress.h"
#include "io/onnx.h"
#include "ops/infer.h"
#include "verify/given.h"

namespace onnxsmith::api {
namespace {

constexpr int kDefaultWarmup = 3;
constexpr int kMostIterations = 1000;
constexpr int kLeastIterations = 10;
constexpr double kBudgetSeconds = 5;
constexpr int kMostThreads = 1024;
/// A trace grows by every node of every run.
constexpr int64_t kMostProfiledRuns = 10;

/// The other model's name for each input.
using Names = std::map<std::string, std::string>;

/// Of sorted numbers, between the two nearest.
double quantile(const std::vector<double>& sorted, double share) {
  const double position = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(position);
  const double above = sorted[std::min(below + 1, sorted.size() - 1)];
  return sorted[below] + (above - sorted[below]) * (position - static_cast<double>(below));
}

/// A loaded model, and the times of its runs.
class Contender {
 public:
  /// Loads it and runs it twice, after which ONNX Runtime needs no more memory. These runs count
  /// as timed ones where there is less warm-up.
  Contender(const Source& source, const run::SessionOptions& options,
            std::span<const NamedTensor> inputs, std::vector<std::string>& warnings) {
    const MemoryWatch memory;
    const Stopwatch stopwatch;
    Deployed deployed = deploy(source, options);
    timing_ = {.path = source.path, .load_seconds = stopwatch.seconds()};
    session_.emplace(std::move(deployed.session));
    for (const std::string& warning : deployed.warnings) {
      warnings.push_back(source.bytes ? warning : quote(source.path) + ": " + warning);
    }
    inputs_ = session_->arrange(converted(inputs));
    run_until(2);
    timing_.peak_memory_bytes = memory.peak_bytes();
  }

  void run_until(int64_t runs) {
    while (std::ssize(milliseconds_) < runs) {
      check_interrupt();
      const Stopwatch stopwatch;
      session_->call(inputs_);
      milliseconds_.push_back(stopwatch.seconds() * 1000);
    }
  }

  std::vector<double> timed(const BenchResult& result) const {
    const auto first = milliseconds_.begin() + result.warmup;
    return {first, first + result.iterations};
  }

  Timing timing(const BenchResult& result) const {
    std::vector<double> times = timed(result);
    std::ranges::sort(times);
    Timing timing = timing_;
    timing.mean_ms = std::reduce(times.begin(), times.end()) / static_cast<double>(times.size());
    timing.median_ms = quantile(times, 0.5);
    timing.p90_ms = quantile(times, 0.9);
    timing.p99_ms = quantile(times, 0.99);
    timing.min_ms = times.front();
    timing.max_ms = times.back();
    timing.throughput = 1000 / timing.mean_ms;
    return timing;
  }

 private:
  /// The other model may take another type, as a float16 version does.
  std::vector<NamedTensor> converted(std::span<const NamedTensor> inputs) const {
    std::map<std::string_view, DType> types;
    for (const run::Port& port : session_->inputs()) types[port.name] = port.dtype;
    std::vector<NamedTensor> fitted;
    for (const auto& [name, tensor] : inputs) {
      fitted.push_back({name, verify::convert(tensor, types[name], "input " + quote(name))});
    }
    return fitted;
  }

  Timing timing_;
  std::optional<run::Session> session_;
  std::vector<run::Value> inputs_;
  std::vector<double> milliseconds_;
};

/// Sets how many iterations there were.
void take_turns(std::vector<Contender>& contenders, std::optional<int> asked, BenchResult& result) {
  for (Contender& contender : contenders) contender.run_until(result.warmup);
  const int most = asked.value_or(kMostIterations);
  Progress progress("timing", most);
  const Stopwatch stopwatch;
  while (result.iterations < most &&
         (asked || result.iterations < kLeastIterations || stopwatch.seconds() < kBudgetSeconds)) {
    ++result.iterations;
    // Each goes first in every other round.
    for (size_t i = 0; i < contenders.size(); ++i) {
      contenders[(i + result.iterations) % contenders.size()].run_until(result.warmup +
                                                                        result.iterations);
    }
    progress.advance();
  }
}

Ratio ratio_of(std::vector<double> ratios, const std::vector<double>& divisors) {
  std::ranges::transform(ratios, divisors, ratios.begin(), std::divides());
  std::ranges::sort(ratios);
  return {quantile(ratios, 0.5), quantile(ratios, 0.25), quantile(ratios, 0.75)};
}

/// Narrows the model's inputs to what both take. Neither is inferred yet.
Names pair_inputs(ir::Model& model, ir::Model& other, RunOptions& options,
                  std::vector<std::string>& warnings) {
  ir::Graph& graph = other.graph();
  std::map<const ir::Value*, std::string> own_names;
  for (const ir::Value* input : graph.inputs()) own_names[input] = input->name;
  // What they give does not matter here.
  while (!graph.outputs().empty()) graph.remove_output(graph.outputs().size() - 1);
  pair_up(model, other, options, warnings);
  Names names;
  for (const ir::Value* input : graph.inputs()) {
    if (own_names.contains(input)) names[input->name] = own_names[input];
  }
  return names;
}

std::vector<NamedTensor> renamed(std::span<const NamedTensor> inputs, const Names& names) {
  std::vector<NamedTensor> others;
  for (const auto& [name, tensor] : inputs) {
    const std::string stem(names.contains(name) ? name : verify::without_subscript(name));
    if (names.contains(stem)) others.push_back({names.at(stem) + name.substr(stem.size()), tensor});
  }
  return others;
}

void wait_for_debugger() {
  std::fputs(formatted("Attach a debugger to process {}, then press Enter.\n", getpid()).c_str(),
             stderr);
  std::getchar();
  check_interrupt();
}

std::string trace_path(const Source& source, const BenchOptions& options) {
  const std::string stem = source.bytes ? "model" : std::filesystem::path(source.path).stem();
  const std::string path = options.trace.value_or(stem + ".trace.json");
  if (!path.ends_with(".json")) fail("the trace {} must be a .json file", quote(path));
  check_writable(path);
  return path;
}

void write_text(const std::string& path, std::string_view text) {
  OutputFile file(path);
  file.write_at(0, std::as_bytes(std::span(text)));
  file.commit();
}

void validate(const BenchOptions& options) {
  if (options.iterations && *options.iterations < 1) {
    fail("there must be at least 1 iteration, not {}", *options.iterations);
  }
  if (options.warmup.value_or(0) < 0) fail("there cannot be {} warm-up runs", *options.warmup);
  if (options.threads && (*options.threads < 1 || *options.threads > kMostThreads)) {
    fail("there must be from 1 to {} threads, not {}", kMostThreads, *options.threads);
  }
  if (options.report) check_report_path(*options.report);
  run::check_provider(options.run.provider);
}

}  // namespace

BenchResult bench(const Source& source, const std::optional<Source>& against,
                  const BenchOptions& options) {
  const Stopwatch stopwatch;
  validate(options);
  BenchResult result;
  result.path = source.path;
  result.warmup = options.warmup.value_or(kDefaultWarmup);
  if (options.profile || options.trace) result.trace = trace_path(source, options);

  const std::unique_ptr<ir::Model> model = load(source).model;
  result.nodes = io::count_written_nodes(*model);
  const std::unique_ptr<ir::Model> paired = model->clone();
  RunOptions run = options.run;
  const Names names =
      against ? pair_inputs(*paired, *load(*against).model, run, result.warnings) : Names();
  ops::infer(*paired);
  if (options.debug) wait_for_debugger();

  run::SessionOptions session = session_options(run);
  session.threads = options.threads.value_or(0);
  session.shares_cores = against.has_value();
  // This session also pays for ONNX Runtime's own start, so that no timed one does.
  run::SessionOptions brief = session;
  brief.brief = true;
  result.inputs = find_bench_inputs(*paired, deploy(source, brief).session, run, result.warnings);
  std::vector<NamedTensor> inputs = result.inputs;
  if (options.override_initializers) override_initializers(paired->graph(), run.seed, inputs);

  std::vector<Contender> contenders;
  contenders.emplace_back(source, session, inputs, result.warnings);
  if (against) {
    try {
      contenders.emplace_back(*against, session, renamed(inputs, names), result.warnings);
    } catch (const Error& error) {
      fail("the second model does not run on the inputs of the first: {}", error.what());
    }
  }
  take_turns(contenders, options.iterations, result);
  result.timing = contenders[0].timing(result);
  if (against) {
    result.against = contenders[1].timing(result);
    result.ratio = ratio_of(contenders[0].timed(result), contenders[1].timed(result));
  }
  contenders.clear();

  if (result.trace || options.report) {
    ops::infer(*model);
    const auto runs = static_cast<int>(std::min(result.iterations, kMostProfiledRuns));
    result.profile = profile(*model, inputs, session, runs);
  }
  if (result.trace) write_text(*result.trace, result.profile->trace);
  if (options.report) write_report(*options.report, result, *model);
  result.seconds = stopwatch.seconds();
  return result;
}

}  // namespace onnxsmith::api
