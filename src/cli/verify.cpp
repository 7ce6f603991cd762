#include "api/verify.h"

#include "api/json.h"
#include "base/text.h"
#include "cli/flags.h"
#include "cli/printing.h"
#include "io/npy.h"

namespace onnxsmith::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  onnxsmith verify model.onnx small.onnx --symbolic_dims batch=4,length=128
  onnxsmith verify model.onnx --inputs in.npz --expected device.npz
  onnxsmith verify model.onnx --provider cuda)";

struct VerifyArguments {
  std::string reference;
  std::optional<std::string> other, expected;
  std::optional<std::string> report;
  CheckFlags check;
};

Arguments declare(VerifyArguments& to) {
  Arguments list = {
      word("A.onnx", &to.reference, "The reference"),
      optional_word("B.onnx", &to.other, "The model to compare with it"),
      option("--expected", &to.expected, "OUT.npz", "Outputs to compare with, such as a device's"),
      report_option(to.report),
  };
  add_check_flags(list, to.check);
  return list;
}

void print_text(const api::VerifyResult& result) {
  if (result.verified != false) {
    print_line(result.path + ": " + verdict(result));
    return;
  }
  print_line("The results differ: " + result.difference);
  if (result.first_tensor.empty()) return;
  print_line(formatted("The first tensor that differs is {}, from {}:", quote(result.first_tensor),
                       result.first_node));
  print_line("  " + result.first_difference);
}

int execute(const VerifyArguments& arguments, const Printing& printing) {
  api::VerifyOptions options{.report = arguments.report, .check = arguments.check.options()};
  if (arguments.expected) options.expected = io::read_arrays(*arguments.expected);
  std::optional<api::Source> other;
  if (arguments.other) other = {.path = *arguments.other};

  const api::VerifyResult result = api::verify_model({.path = arguments.reference}, other, options);
  report(result, printing, [&] { return api::to_json(result); }, [&] { print_text(result); });
  if (result.verified != false) return kDone;
  if (printing.quiet) print_message("error", "the results differ: " + result.difference);
  return kResultsDiffer;
}

}  // namespace

CommandSpec verify_command() {
  return command("verify", "Compare a model with another, with saved outputs, or across providers",
                 kExamples, declare, execute);
}

}  // namespace onnxsmith::cli
