#include "api/quantize.h"

#include <algorithm>

#include "base/text.h"
#include "cli/flags.h"
#include "cli/printing.h"

namespace onnxsmith::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  onnxsmith quantize model.onnx int8.onnx --inputs calibration.npz --max-error 0.02
  onnxsmith quantize model.onnx int8.onnx --inputs calibration.npz --target tensorrt
  onnxsmith quantize model.onnx int4.onnx --mode weights --bits 4 --max-error 0.1)";

struct QuantizeArguments {
  std::string input, output;
  api::QuantizeOptions options;
  std::optional<int> bits;
  bool no_smoothing = false;
  bool no_bias_correction = false;
  bool external_data = false;
  CheckFlags check;
};

Arguments declare(QuantizeArguments& to) {
  api::QuantizeOptions& options = to.options;
  Arguments list = {
      word("IN.onnx", &to.input, "The model"),
      word("OUT.onnx", &to.output, "Where to write the result; may be IN.onnx"),
      option("--max-error,--max_error", &options.max_error, "X",
             "The relative L2 error to accept in each output (default: 0.02)"),
      option("--mode", &options.mode, "M", "auto (default), static, dynamic or weights"),
      option("--bits", &to.bits, "N", "Of weights: 8 (default), or 4 in the mode weights"),
      option("--ranges", &options.ranges, "R",
             "Of static activations: auto (default), min-max, percentile or least-error"),
      option("--percentile", &options.percentile, "P", "For those ranges (default: 99.999)"),
      flag("--no-smoothing", &to.no_smoothing, "Leave the outliers of activations where they are"),
      flag("--no-bias-correction", &to.no_bias_correction, "Leave biases as they are"),
      option("--target", &options.target, "T", "As for optimize; it may imply the next three"),
      flag("--all-integer", &options.all_integer, "Round every tensor; keep no layer in float"),
      flag("--symmetric", &options.symmetric, "Activations as int8 with a zero point of 0"),
      flag("--per-tensor", &options.per_tensor, "One scale for all of a layer's weights"),
      flag("--full-range", &options.full_range,
           "Use all weight levels; not for x86 processors without VNNI"),
      option("--opset", &options.opset, "N", "By default the model's, or the lowest that will do"),
      flag("--external-data", &to.external_data, "Write weights to OUT.onnx.data even below 2 GB"),
      option("--threads", &options.threads, "N", "For ONNX Runtime"),
      flag("--require-verified", &to.check.require_verified,
           "Exit with status 1 unless real samples are held out"),
      report_option(options.report),
  };
  add_run_flags(list, to.check);
  std::ranges::find(list, "--inputs", &Argument::names)->help =
      "Samples along the first axis of an array for each input";
  std::ranges::find(list, "--seed", &Argument::names)->help =
      "For the choice of held-out samples (default: 0)";
  return list;
}

void print_ranking(const std::vector<api::QuantizedLayer>& layers) {
  constexpr size_t kMostListed = 12;
  constexpr size_t kLongestName = 60;
  if (layers.empty()) return;
  std::vector<Row> rows = {{"layer", "operator", "error alone", "share", "form"}};
  for (size_t i = 0; i < std::min(layers.size(), kMostListed); ++i) {
    const auto& [name, type, error, share, form] = layers[i];
    rows.push_back({cut_short(name, kLongestName), type,
                    error ? formatted("{:.2e}", *error) : "not tried",
                    formatted("{:.1f}%", 100 * share), form});
  }
  print_table(rows, "llrrl");
  if (layers.size() > kMostListed)
    print_line(formatted("and {} more: see --report or --json", layers.size() - kMostListed));
  print_line("");
}

int execute(const QuantizeArguments& arguments, const Printing& printing) {
  api::QuantizeOptions options = arguments.options;
  options.bits = arguments.bits.value_or(options.bits);
  options.smooth = !arguments.no_smoothing;
  options.correct_bias = !arguments.no_bias_correction;
  if (arguments.external_data) options.external_data = true;
  options.check = arguments.check.options();
  const api::QuantizeResult result =
      api::quantize({.path = arguments.input}, arguments.output, options);
  const auto print_text = [&] {
    print_ranking(result.layers);
    std::vector<Row> rows = api::summary_rows(result);
    rows.insert(rows.begin(), {"", "before", "after"});
    print_table(rows, "lrrl");
    print_line("");
    print_line(formatted("Wrote {} in {:.2f} s: {}{}", result.path, result.seconds,
                         result.quantized ? "" : "not quantized, ", api::describe_error(result)));
  };
  report(result, printing, [&] { return api::to_json(result); }, print_text);
  return kDone;
}

}  // namespace

CommandSpec quantize_command() {
  return command("quantize", "Make a model faster with integers, within an error budget", kExamples,
                 declare, execute);
}

}  // namespace onnxsmith::cli
