#include "api/verify.h"

#include "api/json.h"
#include "base/text.h"
#include "cli/printing.h"
#include "io/npy.h"

namespace onnxsmith::cli {
namespace {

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

}  // namespace

int verify_command(const VerifyArguments& arguments, const Printing& printing) {
  api::VerifyOptions options{.check = arguments.check.options()};
  if (arguments.expected) options.expected = io::read_arrays(*arguments.expected);
  std::optional<api::Source> other;
  if (arguments.other) other = {.path = *arguments.other};

  const api::VerifyResult result = api::verify_model({.path = arguments.reference}, other, options);
  report(result, printing, [&] { return api::to_json(result); }, [&] { print_text(result); });
  if (result.verified != false) return kDone;
  if (printing.quiet) print_message("error", "the results differ: " + result.difference);
  return kResultsDiffer;
}

}  // namespace onnxsmith::cli
