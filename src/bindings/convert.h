#pragma once

#include "api/check_options.h"
#include "bindings/module.h"

namespace onnxsmith::bindings {

std::vector<NamedTensor> to_named_tensors(const nb::dict& tensors);

/// From the dictionary that Python's `check_options` gives.
api::CheckOptions to_check_options(const nb::dict& options);

}  // namespace onnxsmith::bindings
