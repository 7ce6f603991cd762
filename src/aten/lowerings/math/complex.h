// Complex tensors, which exist only while a program is lowered, as pairs of real ones.
#pragma once

#include <string_view>

#include "aten/registry.h"
#include "emit/fourier.h"

namespace onnxsmith::aten {

/// A call with a complex argument or type. `real_form` is the operator's own lowering.
Datum lower_complex(Builder& b, const Call& call, Lowering real_form);

namespace math {

/// A real or complex tensor.
emit::Planes planes_of(Builder& b, const Datum& datum);
Datum as_complex(const emit::Planes& planes);

}  // namespace math
}  // namespace onnxsmith::aten
