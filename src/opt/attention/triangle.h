// Matrices with one number up to the diagonal and another above it, as causal masks are: constant,
// cut from a larger constant, or computed by Trilu or by comparing positions.
#pragma once

#include <optional>

#include "opt/attention/view.h"

namespace onnxsmith::opt::attention {

struct Triangle {
  /// Where column <= row, and elsewhere. A bool is 0 or 1.
  double lower = 0, upper = 0;
};

/// What each matrix of a view holds, once it is broadcast to `rows` by `columns`.
std::optional<Triangle> as_triangle(const View& view, const Expr& rows, const Expr& columns);

}  // namespace onnxsmith::opt::attention
