#include "api/edit.h"

#include "base/error.h"
#include "cli/flags.h"
#include "cli/ports.h"

namespace onnxsmith::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  onnxsmith edit model.onnx out.onnx --keep-outputs features --rename input=image
  onnxsmith edit model.onnx head.onnx --cut-inputs features
  onnxsmith edit model.onnx out.onnx --shape image:batch,3,224,224
  onnxsmith edit model.onnx out.onnx --nhwc --uint8 --mean 0.485,0.456,0.406 --std 0.229,0.224,0.225
  onnxsmith edit model.onnx out.onnx --int32 --metadata author=me)";

struct EditArguments {
  std::string input, output;
  api::EditOptions options;
  std::vector<std::string> renames, metadata, removed_metadata;
  std::optional<std::string> mean, deviation, scale;
  bool external_data = false;
  bool no_verify = false;
  CheckFlags check;
};

Arguments declare(EditArguments& to) {
  api::EditOptions& options = to.options;
  Arguments list = {
      word("IN.onnx", &to.input, "The model"),
      word("OUT.onnx", &to.output, "Where to write the result; may be IN.onnx"),
      option("--keep-outputs", &options.keep_outputs, "A,B",
             "The only outputs, in this order; inner tensors too"),
      option("--add-outputs", &options.add_outputs, "A,B", "Inner tensors to give as well"),
      option("--remove-outputs", &options.remove_outputs, "A,B", "Outputs to drop"),
      option("--cut-inputs", &options.cut_inputs, "A,B", "Inner tensors that become inputs"),
      option("--shape", &options.shapes, "INPUT:N,N,...",
             "A number fixes an axis, and a name or -1 frees it"),
      flag("--nhwc", &options.image.nhwc, "Take images with their channels last"),
      flag("--uint8", &options.image.uint8, "Take images as bytes"),
      option("--mean", &to.mean, "X,X,X", "The model reads (scale * image - mean) / std"),
      option("--std", &to.deviation, "X,X,X", "One deviation, or one for each channel"),
      option("--scale", &to.scale, "X", "1/255 for --uint8 unless mean or std exceed 1; else 1"),
      option("--image-inputs", &options.image.inputs, "A,B",
             "Which inputs are images, if that is not clear"),
      flag("--int32", &options.int32, "Take and give int32 in place of int64"),
      option("--rename", &to.renames, "OLD=NEW,...", "Rename tensors or dynamic axes"),
      option("--metadata", &to.metadata, "KEY=VALUE", "Set an entry of the metadata"),
      option("--remove-metadata", &to.removed_metadata, "KEY", "Remove one"),
      flag("--external-data", &to.external_data, "Write weights to OUT.onnx.data even below 2 GB"),
      flag("--no-verify", &to.no_verify, "Do not run and compare"),
      report_option(options.report),
  };
  add_check_flags(list, to.check);
  return list;
}

api::EditOptions read_options(const EditArguments& arguments) {
  api::EditOptions options = arguments.options;
  for (const std::string& text : arguments.renames) {
    for (auto& pair : api::parse_renames(text)) options.renames.push_back(std::move(pair));
  }
  for (const std::string& key : arguments.removed_metadata)
    options.metadata.emplace_back(key, std::nullopt);
  for (const std::string_view entry : arguments.metadata) {
    const size_t sign = entry.find('=');
    if (sign == std::string_view::npos)
      fail("cannot read the metadata {}. Write it as key=value", quote(entry));
    // In "key = value" the spaces belong to the sign. In "key= value" they are the value's.
    const std::string_view key = entry.substr(0, sign);
    const std::string_view value = entry.substr(sign + 1);
    options.metadata.emplace_back(trim(key), std::string(key.ends_with(' ') ? trim(value) : value));
  }
  if (arguments.mean) options.image.mean = api::parse_numbers(*arguments.mean, "mean");
  if (arguments.deviation)
    options.image.deviation = api::parse_numbers(*arguments.deviation, "deviation");
  if (arguments.scale) options.image.scale = api::parse_scale(*arguments.scale);
  options.verify = !arguments.no_verify;
  if (arguments.external_data) options.external_data = true;
  options.check = arguments.check.options();
  return options;
}

int execute(const EditArguments& arguments, const Printing& printing) {
  const api::EditResult result =
      api::edit({.path = arguments.input}, arguments.output, read_options(arguments));
  const auto print_text = [&] {
    for (const std::string& change : result.changes) print_line(change);
    print_line("");
    print_ports(result.inputs, result.outputs);
    print_line("");
    print_line(formatted("Wrote {} in {:.2f} s: {}", result.path, result.seconds, verdict(result)));
  };
  report(result, printing, [&] { return api::to_json(result); }, print_text);
  return kDone;
}

}  // namespace

CommandSpec edit_command() {
  return command("edit", "Change a model's inputs, outputs, shapes or metadata", kExamples, declare,
                 execute);
}

}  // namespace onnxsmith::cli
