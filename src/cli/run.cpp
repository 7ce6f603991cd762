#include "api/run.h"

#include "api/json.h"
#include "base/error.h"
#include "cli/flags.h"
#include "cli/printing.h"
#include "io/npy.h"

namespace onnxsmith::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  onnxsmith run model.onnx --inputs in.npz --outputs out.npz
  onnxsmith run model.onnx --symbolic_dims batch=1 --save-inputs in.npz)";

struct RunArguments {
  std::string model;
  std::optional<std::string> outputs, save_inputs;
  CheckFlags check;
};

Arguments declare(RunArguments& to) {
  Arguments list = {
      word("MODEL.onnx", &to.model, "The model"),
      option("--outputs", &to.outputs, "OUT.npz", "Where to save the outputs"),
      option("--save-inputs", &to.save_inputs, "IN.npz", "Where to save the inputs"),
  };
  add_run_flags(list, to.check);
  return list;
}

void add_rows(const std::string& heading, const std::vector<NamedTensor>& tensors,
              std::vector<Row>& rows) {
  if (tensors.empty()) return;
  if (!rows.empty()) rows.emplace_back();
  rows.push_back({heading, "type", "min", "max", "mean"});
  for (const auto& [name, tensor] : tensors) {
    Row& row = rows.emplace_back(Row{name, to_string(tensor)});
    const auto found = api::statistics(tensor);
    if (!found || tensor.size() == 0) continue;
    for (const double number : {found->min, found->max, found->mean})
      row.push_back(formatted("{:.6g}", number));
    if (found->not_finite > 0) row.push_back(grouped(found->not_finite) + " NaN or infinite");
  }
}

void save(const std::string& path, const std::vector<NamedTensor>& tensors) {
  if (!path.ends_with(".npy")) {
    io::write_npz(path, tensors);
  } else if (tensors.size() == 1) {
    io::write_npy(path, tensors[0].tensor);
  } else {
    fail("{} can hold one array, but there are {}. Name an .npz file", quote(path), tensors.size());
  }
}

int execute(const RunArguments& arguments, const Printing& printing) {
  for (const auto& path : {arguments.outputs, arguments.save_inputs}) {
    if (!path) continue;
    if (path->ends_with(".onnx")) fail("{} names a model. Arrays are saved as .npz", quote(*path));
    check_writable(*path);
  }
  const api::RunResult result =
      api::run_model({.path = arguments.model}, arguments.check.options());
  if (arguments.outputs) save(*arguments.outputs, result.outputs);
  if (arguments.save_inputs) save(*arguments.save_inputs, result.inputs);
  const auto print_text = [&] {
    std::vector<Row> rows;
    add_rows("input", result.inputs, rows);
    add_rows("output", result.outputs, rows);
    print_table(rows, "llrrrl");
  };
  report(result, printing, [&] { return api::to_json(result); }, print_text);
  return kDone;
}

}  // namespace

CommandSpec run_command() {
  return command("run", "Run a model once in ONNX Runtime", kExamples, declare, execute);
}

}  // namespace onnxsmith::cli
