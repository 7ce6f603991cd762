// ONNX Runtime's names for data types and devices.
#pragma once

#include "run/runtime.h"
#include "run/value.h"

namespace onnxsmith::run {

ONNXTensorElementDataType to_element_type(DType dtype);
DType to_dtype(ONNXTensorElementDataType element_type);

/// It lives until the process ends.
const OrtMemoryInfo* memory_of(const Device& device);
Device device_of(const OrtMemoryInfo* memory);

}  // namespace onnxsmith::run
