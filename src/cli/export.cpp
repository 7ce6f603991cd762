#include "api/export.h"

#include "api/json.h"
#include "base/text.h"
#include "cli/flags.h"
#include "cli/printing.h"

namespace onnxsmith::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  onnxsmith export model.pt2 model.onnx
  onnxsmith export model.pt2 model.onnx --opset 11

torch.export.save writes a .pt2 file. To export a module, call onnxsmith.export in Python.)";

struct ExportArguments {
  std::string input, output;
  bool no_optimize = false;
  WriteFlags write;
  std::optional<std::string> report;
  CheckFlags check;
};

Arguments declare(ExportArguments& to) {
  Arguments list = {
      word("MODEL.pt2", &to.input, "The program"),
      word("OUT.onnx", &to.output, "Where to write the model"),
      flag("--no-optimize", &to.no_optimize, "Write the graph as it is lowered"),
      report_option(to.report),
  };
  add_write_flags(list, to.write, "The opset to write (default: 18)");
  add_check_flags(list, to.check);
  return list;
}

int execute(const ExportArguments& arguments, const Printing& printing) {
  const api::ExportOptions options{
      .opset = arguments.write.opset,
      .target = arguments.write.target,
      .fp16 = arguments.write.fp16,
      .optimize = !arguments.no_optimize,
      .verify = !arguments.write.no_verify,
      .external_data = arguments.write.external_data ? std::optional(true) : std::nullopt,
      .report = arguments.report,
      .check = arguments.check.options(),
  };
  const api::Result result = api::export_file(arguments.input, arguments.output, options);
  const auto print_text = [&] {
    print_line(formatted("Wrote {} ({} nodes, opset {}) in {:.2f} s: {}", result.path,
                         grouped(result.nodes), api::export_opset(options), result.seconds,
                         verdict(result)));
  };
  report(result, printing, [&] { return api::to_json(result); }, print_text);
  return kDone;
}

}  // namespace

CommandSpec export_command() {
  return command("export", "Convert a program saved by torch.export to ONNX", kExamples, declare,
                 execute);
}

}  // namespace onnxsmith::cli
