#include "bindings/convert.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/text.h"

namespace onnxsmith::bindings {

nb::dict to_dict(const api::Result& result) {
  nb::list warnings;
  for (const std::string& warning : result.warnings) warnings.append(printable(warning, true));
  nb::dict fields;
  fields["path"] = nb::steal(PyUnicode_DecodeFSDefault(result.path.c_str()));
  fields["verified"] = nb::cast(result.verified);
  fields["max_error"] = nb::cast(result.max_error);
  fields["nodes"] = result.nodes;
  fields["seconds"] = result.seconds;
  fields["warnings"] = warnings;
  return fields;
}

std::vector<NamedTensor> to_named_tensors(const nb::dict& tensors) {
  std::vector<NamedTensor> named;
  for (const auto [name, tensor] : tensors)
    named.push_back({nb::cast<std::string>(name), nb::cast<Tensor>(tensor)});
  return named;
}

api::CheckOptions to_check_options(const nb::dict& options) {
  api::CheckOptions check;
  check.inputs = to_named_tensors(nb::cast<nb::dict>(options["inputs"]));
  check.symbolic_dims = nb::cast<std::map<std::string, int64_t>>(options["symbolic_dims"]);
  check.seed = nb::cast<uint64_t>(options["seed"]);
  check.provider = nb::cast<std::string>(options["provider"]);
  check.tolerance.rtol = nb::cast<std::optional<double>>(options["rtol"]);
  check.tolerance.atol = nb::cast<std::optional<double>>(options["atol"]);
  check.require_verified = nb::cast<bool>(options["require_verified"]);
  return check;
}

}  // namespace onnxsmith::bindings
