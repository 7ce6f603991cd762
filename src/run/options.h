// Our options, as ONNX Runtime takes them.
#pragma once

#include "run/runtime.h"
#include "run/session.h"

namespace onnxsmith::run {

Owned<OrtSessionOptions> translate(const SessionOptions& options);

/// Puts the providers ahead of the CPU's. Throws, listing those that there are, if one is not.
void append_providers(OrtSessionOptions* out, const SessionOptions& options);

}  // namespace onnxsmith::run
