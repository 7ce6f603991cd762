// Between tensors and ONNX Runtime's values.
#pragma once

#include <string>
#include <vector>

#include "run/runtime.h"
#include "tensor/tensor.h"

namespace onnxsmith::run {

/// A value that reads a tensor's elements in place.
struct Borrowed {
  Buffer elements;
  Owned<OrtValue> value;
};
/// Copies elements that are not aligned, as kernels will read them.
Borrowed borrow(const Tensor& tensor);
/// For a weight, which ONNX Runtime copies while it loads, and takes only from memory that is not
/// its own.
Borrowed borrow_weight(const Tensor& tensor);

/// Takes over a tensor value, without a copy of its numbers.
Tensor to_tensor(Owned<OrtValue> value);

/// Appends the tensors that a value of any kind holds, named as `Session::run` says.
void append_tensors(Owned<OrtValue> value, const std::string& name, std::vector<NamedTensor>& out);

}  // namespace onnxsmith::run
