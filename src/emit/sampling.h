// Reading images between their pixels, as PyTorch and torchvision do: with the native operator
// where the opset has it, and with Gather elsewhere.
#pragma once

#include <cstdint>

#include "emit/array.h"
#include "emit/windows.h"

namespace onnxsmith::emit {

/// In the order of PyTorch's codes.
enum class Interpolation : uint8_t { Linear, Nearest, Cubic };
enum class Border : uint8_t { Zeros, Edge, Reflection };

struct Sampling {
  Interpolation interpolation = Interpolation::Linear;
  Border border = Border::Zeros;
  bool align_corners = false;
};

/// `x` is [N, C, sizes...] and `grid` [N, places..., axes], from -1 to 1, with the last axis first.
Array grid_sample(const Array& x, const Array& grid, const Sampling& how);

struct RegionGrid {
  double scale = 1;
  int64_t height = 1, width = 1;
  /// Along each axis of a bin; 0 for as many as it has pixels.
  int64_t samples = 0;
  bool aligned = false;
};
/// Each row of `regions` is an image's index, then x1, y1, x2, y2.
Array roi_align(const Array& x, const Array& regions, const RegionGrid& grid);

struct Deformation {
  Array offsets;
  /// May be null.
  Value* mask = nullptr;
  int64_t groups = 1;
};
Array deform_conv(const Array& x, const Array& weight, Value* bias, const Deformation& deformation,
                  const Window& window, int64_t groups);

}  // namespace onnxsmith::emit
