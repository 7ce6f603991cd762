// NumPy's .npy and .npz files. Arrays of Python objects are refused: nothing is ever unpickled.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "tensor/tensor.h"

namespace onnxsmith::io {

/// In either byte order, and C or Fortran order. Messages call it `label`.
Tensor parse_npy(const Buffer& file, const std::string& label);

/// The arrays of an .npz file, or the one array of an .npy file, which has no name.
std::vector<NamedTensor> read_arrays(const std::string& path);

// NumPy has no bfloat16, so the writers give float32 for it. They refuse ONNX's other
// types that NumPy lacks.

void write_npy(const std::string& path, const Tensor& tensor);
void write_npz(const std::string& path, std::span<const NamedTensor> arrays);

}  // namespace onnxsmith::io
