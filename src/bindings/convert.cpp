#include "bindings/convert.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/fields.h"

namespace onnxsmith::bindings {

api::Source to_source(const ModelArgument& model) {
  const auto& [path, bytes] = model;
  if (!bytes) return {.path = to_path(path)};
  return {.bytes = Buffer{.bytes = std::as_bytes(std::span(bytes->c_str(), bytes->size()))}};
}

std::optional<std::string> to_optional_path(nb::handle path) {
  if (path.is_none()) return std::nullopt;
  return to_path(nb::cast<nb::bytes>(path));
}

std::vector<NamedTensor> to_named_tensors(const nb::dict& tensors) {
  std::vector<NamedTensor> named;
  for (const auto [name, tensor] : tensors) {
    named.push_back({nb::cast<std::string>(name), nb::cast<Tensor>(tensor)});
  }
  return named;
}

api::CheckOptions to_check_options(const nb::dict& options) {
  api::CheckOptions check;
  check.inputs = to_named_tensors(nb::cast<nb::dict>(options["inputs"]));
  check.symbolic_dims = nb::cast<std::map<std::string, int64_t>>(options["symbolic_dims"]);
  check.seed = nb::cast<uint64_t>(options["seed"]);
  check.provider = nb::cast<std::string>(options["provider"]);
  for (const nb::handle path : options["custom_libraries"])
    check.custom_libraries.push_back(to_path(nb::cast<nb::bytes>(path)));
  check.tolerance.rtol = nb::cast<std::optional<double>>(options["rtol"]);
  check.tolerance.atol = nb::cast<std::optional<double>>(options["atol"]);
  check.require_verified = nb::cast<bool>(options["require_verified"]);
  return check;
}

}  // namespace onnxsmith::bindings
