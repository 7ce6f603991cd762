// Results come back as the JSON that the command prints, so both have the same keys.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "api/json.h"
#include "api/sizes_text.h"
#include "bindings/convert.h"
#include "bindings/fields.h"
#include "bindings/gil.h"
#include "bindings/graph.h"
#include "io/npy.h"

namespace onnxsmith::bindings {
namespace {

using namespace nb::literals;

api::OptimizeOptions to_optimize_options(const nb::dict& fields) {
  api::OptimizeOptions options = {.check = to_check_options(nb::cast<nb::dict>(fields["check"]))};
  read_field(fields, "opset", options.opset);
  read_field(fields, "target", options.target);
  read_field(fields, "fp16", options.fp16);
  options.report = to_optional_path(fields["report"]);
  options.extra_rules = to_rules(fields["rules"]);
  read_field(fields, "verify", options.verify);
  read_field(fields, "freeze_initializers", options.freeze_initializers);
  read_field(fields, "shapes", options.shapes);
  read_field(fields, "skip", options.skip);
  read_field(fields, "fold_limit", options.fold_limit);
  read_field(fields, "value_info", options.value_info);
  read_field(fields, "explain", options.explain);
  read_field(fields, "external_data", options.external_data);
  return options;
}

std::pair<std::string, nb::bytes> optimize(const ModelArgument& model,
                                           const std::optional<nb::bytes>& path,
                                           const nb::dict& fields) {
  const api::Source source = to_source(model);
  const std::optional<std::string> target = path ? std::optional(to_path(*path)) : std::nullopt;
  const api::OptimizeOptions options = to_optimize_options(fields);
  const api::OptimizeResult result =
      run_unlocked([&] { return api::optimize(source, target, options); });
  return {api::to_json(result), nb::bytes(result.model.data(), result.model.size())};
}

std::string verify(const ModelArgument& reference, const std::optional<ModelArgument>& other,
                   const std::optional<nb::dict>& expected, const nb::dict& check,
                   nb::handle report) {
  api::VerifyOptions options = {.report = to_optional_path(report),
                                .check = to_check_options(check)};
  if (expected) options.expected = to_named_tensors(*expected);
  const api::Source first = to_source(reference);
  const std::optional<api::Source> second = other ? std::optional(to_source(*other)) : std::nullopt;
  return api::to_json(run_unlocked([&] { return api::verify_model(first, second, options); }));
}

nb::dict read_arrays(const nb::bytes& path) {
  nb::dict arrays;
  for (const auto& [name, tensor] : io::read_arrays(to_path(path))) arrays[nb::cast(name)] = tensor;
  return arrays;
}

}  // namespace

void bind_optimize(nb::module_& module) {
  module.def("optimize", optimize, "model"_a, "path"_a.none(), "options"_a);
  module.def("verify", verify, "reference"_a, "other"_a.none(), "expected"_a.none(), "check"_a,
             "report"_a.none());
  module.def("list_rules", [] { return api::to_json(api::list_rules()); });
  module.def("read_arrays", read_arrays);
  module.def("parse_symbolic_dims",
             [](const std::string& text) { return api::parse_symbolic_dims({&text, 1}); });
}

}  // namespace onnxsmith::bindings
