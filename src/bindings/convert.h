#pragma once

#include "api/check_options.h"
#include "bindings/module.h"

namespace onnxsmith::bindings {

/// From the dictionary that Python's `check_options` gives.
api::CheckOptions to_check_options(const nb::dict& options);

}  // namespace onnxsmith::bindings
