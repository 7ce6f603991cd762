#pragma once

#include <cstdint>
#include <optional>

#include "emit/array.h"

namespace onnxsmith::emit {

/// Complex numbers, as two arrays of one shape. Without `imag` they are real.
struct Planes {
  Array real;
  std::optional<Array> imag;

  /// The same linear function of both parts.
  template <typename Function>
  Planes map(Function function) const {
    return {function(real), imag ? std::optional<Array>(function(*imag)) : std::nullopt};
  }
  Array imag_or_zero() const {
    return imag ? *imag : full(real.builder(), real.shape(), 0, real.dtype());
  }
};

/// The first `bins` elements of the discrete Fourier transform along an axis, which is first cut or
/// padded with zeros to `length`. Neither direction is scaled.
Planes fourier_transform(const Planes& x, int64_t axis, const Expr& length, const Expr& bins,
                         bool inverse);

}  // namespace onnxsmith::emit
