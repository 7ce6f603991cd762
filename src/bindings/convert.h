#pragma once

#include "api/check_options.h"
#include "api/source.h"
#include "bindings/module.h"

namespace onnxsmith::bindings {

/// A path, and the serialized model if there is no file.
using ModelArgument = std::pair<nb::bytes, std::optional<nb::bytes>>;

/// Reads the bytes in place, so it must not outlive the call.
api::Source to_source(const ModelArgument& model);

/// From bytes or None.
std::optional<std::string> to_optional_path(nb::handle path);

std::vector<NamedTensor> to_named_tensors(const nb::dict& tensors);

/// From the dictionary that Python's `check_options` gives.
api::CheckOptions to_check_options(const nb::dict& options);

}  // namespace onnxsmith::bindings
