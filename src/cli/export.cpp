#include "api/export.h"

#include "api/json.h"
#include "base/text.h"
#include "cli/printing.h"

namespace onnxsmith::cli {

int export_command(const ExportArguments& arguments, const Printing& printing) {
  arguments.write.validate();
  const api::ExportOptions options{
      .opset = arguments.write.opset.value_or(api::kDefaultOpset),
      .optimize = !arguments.no_optimize,
      .verify = !arguments.write.no_verify,
      .external_data = arguments.write.external_data ? std::optional(true) : std::nullopt,
      .check = arguments.check.options(),
  };
  const api::Result result = api::export_file(arguments.input, arguments.output, options);
  const auto print_text = [&] {
    print_line(formatted("Wrote {} ({} nodes, opset {}) in {:.2f} s: {}", result.path,
                         grouped(result.nodes), options.opset, result.seconds, verdict(result)));
  };
  report(result, printing, [&] { return api::to_json(result); }, print_text);
  return kDone;
}

}  // namespace onnxsmith::cli
