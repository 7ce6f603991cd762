#include "api/export.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "api/json.h"
#include "bindings/convert.h"
#include "bindings/custom.h"
#include "bindings/fields.h"
#include "bindings/gil.h"

namespace onnxsmith::bindings {
namespace {

/// Calls `_torch/oracle.py`. It is made and destroyed with the GIL, and used without.
class PythonOracle : public api::Oracle {
 public:
  explicit PythonOracle(nb::handle oracle) : oracle_(oracle) {}

  api::Trials run(const std::vector<std::string>& updated) override {
    const nb::gil_scoped_acquire lock;
    api::Trials trials;
    for (const nb::handle trial : oracle_.attr("run")(updated)) {
      trials.trials.push_back(
          {.description = nb::cast<std::string>(trial.attr("description")),
           .inputs = nb::cast<std::vector<Tensor>>(trial.attr("inputs")),
           .outputs = nb::cast<std::vector<Tensor>>(trial.attr("outputs")),
           .advice = nb::cast<std::string>(trial.attr("advice")),
           .stake = static_cast<api::Stake>(nb::cast<int>(trial.attr("stake").attr("value")))});
    }
    trials.warnings = nb::cast<std::vector<std::string>>(oracle_.attr("warnings"));
    return trials;
  }

  std::map<std::string, Tensor> trace(size_t trial,
                                      const std::vector<std::string>& variables) override {
    const nb::gil_scoped_acquire lock;
    return nb::cast<std::map<std::string, Tensor>>(oracle_.attr("trace")(trial, variables));
  }

  std::string locate_capture_fault(size_t trial) override {
    const nb::gil_scoped_acquire lock;
    return nb::cast<std::string>(oracle_.attr("locate_capture_fault")(trial));
  }

 private:
  nb::handle oracle_;
};

api::ExportOptions to_export_options(const nb::dict& fields) {
  api::ExportOptions options = {.check = to_check_options(nb::cast<nb::dict>(fields["check"]))};
  read_field(fields, "opset", options.opset);
  read_field(fields, "target", options.target);
  read_field(fields, "fp16", options.fp16);
  options.report = to_optional_path(fields["report"]);
  read_field(fields, "optimize", options.optimize);
  read_field(fields, "verify", options.verify);
  read_field(fields, "external_data", options.external_data);
  read_field(fields, "keep_initializers_as_inputs", options.keep_initializers_as_inputs);
  read_field(fields, "input_names", options.input_names);
  read_field(fields, "output_names", options.output_names);
  read_field(fields, "output_axes", options.output_axes);
  options.extensions = to_extensions(fields);
  return options;
}

std::string export_program(const aten::Program& program, const nb::bytes& path,
                           const nb::dict& fields, nb::handle python_oracle) {
  const api::ExportOptions options = to_export_options(fields);
  PythonOracle oracle(python_oracle);
  return api::to_json(run_unlocked(
      [&, out = to_path(path)] { return api::export_program(program, out, options, &oracle); }));
}

std::string export_file(const nb::bytes& pt2, const nb::bytes& path, const nb::dict& fields) {
  const api::ExportOptions options = to_export_options(fields);
  return api::to_json(run_unlocked(
      [&, in = to_path(pt2), out = to_path(path)] { return api::export_file(in, out, options); }));
}

}  // namespace

void bind_export(nb::module_& module) {
  module.def("validate_export", [](const nb::bytes& path, const nb::dict& fields) {
    api::validate(to_export_options(fields), to_path(path));
  });
  module.def("export_program", export_program);
  module.def("export_file", export_file);
}

}  // namespace onnxsmith::bindings
