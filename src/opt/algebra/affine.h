// Steps that scale and shift floats by constants: Mul, Div, Add, Sub, Neg and BatchNormalization.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "opt/algebra/families.h"

namespace onnxsmith::opt::algebra {

using Doubles = std::vector<double>;

/// x * scale + shift. Both are float64, with the rank of x.
struct Affine {
  Value* x = nullptr;
  Tensor scale, shift;
  /// If not, the scale is 1 or the shift is 0.
  bool scales = false;
  bool shifts = false;
};
std::optional<Affine> as_affine(const Node* node);

/// One value for each channel.
struct Coefficients {
  Doubles scale, shift;
};
/// Nothing if the step varies along another axis, or broadcasts the channels.
std::optional<Coefficients> along_axis(const Affine& affine, int64_t axis, int64_t channels);

/// The largest magnitude; infinite if there is a NaN.
double magnitude(std::span<const double> values);
/// Whether values of `dtype` that are multiplied by these stay far from its limits.
bool is_moderate(std::span<const double> factors, DType dtype);

/// Whether the node is among the last steps of a GELU or a normalization that is written out. ONNX
/// Runtime fuses those when it loads a model, but only while they are whole.
bool ends_formula(const Node& node);

}  // namespace onnxsmith::opt::algebra
