#pragma once

#include "aten/extensions.h"
#include "bindings/module.h"

namespace onnxsmith::bindings {

/// From the fields "custom_operators" and "aten_fallback", which must outlive the result. Its forms
/// take the GIL themselves.
aten::Extensions to_extensions(const nb::dict& fields);

}  // namespace onnxsmith::bindings
