// Results come back as the JSON that the commands print, so both have the same keys.
#include "api/inspect.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "api/edit.h"
#include "api/sizes_text.h"
#include "bindings/convert.h"
#include "bindings/fields.h"
#include "bindings/gil.h"
#include "io/onnx.h"

namespace onnxsmith::bindings {
namespace {

using namespace nb::literals;

std::string inspect(const ModelArgument& model, const std::optional<ModelArgument>& other,
                    const nb::dict& fields) {
  api::InspectOptions options{.target = to_optional_path(fields["target"]),
                              .report = to_optional_path(fields["report"])};
  read_field(fields, "shapes", options.shapes);
  read_field(fields, "symbolic_dims", options.symbolic_dims);
  read_field(fields, "depth", options.depth);
  const api::Source first = to_source(model);
  const std::optional<api::Source> second = other ? std::optional(to_source(*other)) : std::nullopt;
  return run_unlocked([&] { return api::to_json(api::inspect(first, second, options)); });
}

api::EditOptions to_edit_options(const nb::dict& fields) {
  api::EditOptions options{.report = to_optional_path(fields["report"]),
                           .check = to_check_options(nb::cast<nb::dict>(fields["check"]))};
  read_field(fields, "keep_outputs", options.keep_outputs);
  read_field(fields, "add_outputs", options.add_outputs);
  read_field(fields, "remove_outputs", options.remove_outputs);
  read_field(fields, "cut_inputs", options.cut_inputs);
  read_field(fields, "shapes", options.shapes);
  read_field(fields, "image_inputs", options.image.inputs);
  read_field(fields, "nhwc", options.image.nhwc);
  read_field(fields, "uint8", options.image.uint8);
  read_field(fields, "scale", options.image.scale);
  read_field(fields, "mean", options.image.mean);
  read_field(fields, "std", options.image.deviation);
  read_field(fields, "int32", options.int32);
  read_field(fields, "renames", options.renames);
  read_field(fields, "metadata", options.metadata);
  read_field(fields, "verify", options.verify);
  read_field(fields, "external_data", options.external_data);
  return options;
}

std::pair<std::string, nb::bytes> edit(const ModelArgument& model, nb::handle path,
                                       const nb::dict& fields) {
  const api::Source source = to_source(model);
  const std::optional<std::string> target = to_optional_path(path);
  const api::EditOptions options = to_edit_options(fields);
  const api::EditResult result = run_unlocked([&] { return api::edit(source, target, options); });
  return {api::to_json(result), nb::bytes(result.model.data(), result.model.size())};
}

std::vector<std::pair<std::string, std::vector<api::AskedSize>>> parse_shapes(
    const std::string& text, const std::vector<std::string>& names) {
  std::vector<std::pair<std::string, std::vector<api::AskedSize>>> shapes;
  for (const auto& [name, sizes] : api::split_shapes(text, names))
    shapes.emplace_back(name, api::parse_sizes(sizes, 0));
  return shapes;
}

}  // namespace

void bind_inspect(nb::module_& module) {
  module.def("inspect_model", inspect, "model"_a, "other"_a.none(), "options"_a);
  module.def("edit_model", edit, "model"_a, "path"_a.none(), "options"_a);
  module.def("check_model", [](const ModelArgument& model) {
    io::check_model(*api::load(to_source(model)).model);
  });
  module.def("parse_renames", api::parse_renames);
  module.def("parse_numbers", api::parse_numbers);
  module.def("parse_scale", api::parse_scale);
  module.def("parse_shapes", parse_shapes);
}

}  // namespace onnxsmith::bindings
