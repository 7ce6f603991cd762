#include "run/types.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "base/error.h"

namespace onnxsmith::run {
namespace {

// ONNX Runtime numbers types as ONNX does up to float4, and these next ones in its own order.
constexpr int kFirstOwnCode = ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2;
constexpr std::array kOwnOrder = {DType::UInt2, DType::Int2, DType::Float8E8M0};

}  // namespace

ONNXTensorElementDataType to_element_type(DType dtype) {
  if (code(dtype) < kFirstOwnCode) return static_cast<ONNXTensorElementDataType>(dtype);
  const auto* found = std::ranges::find(kOwnOrder, dtype);
  if (found == kOwnOrder.end()) unsupported("ONNX Runtime takes no {} tensors", name(dtype));
  return static_cast<ONNXTensorElementDataType>(kFirstOwnCode + (found - kOwnOrder.begin()));
}

DType to_dtype(ONNXTensorElementDataType element_type) {
  const int number = element_type;
  if (number < kFirstOwnCode) return static_cast<DType>(number);
  const auto index = static_cast<size_t>(number - kFirstOwnCode);
  if (index >= kOwnOrder.size()) unsupported("ONNX Runtime's type {} is unknown", number);
  return kOwnOrder.at(index);
}

const OrtMemoryInfo* memory_of(const Device& device) {
  static const auto* cpu = ask<const OrtMemoryInfo*>(ort().AllocatorGetInfo, allocator());
  if (!device.cuda) return cpu;
  static std::mutex mutex;
  static std::map<int, const OrtMemoryInfo*> gpus;
  const std::scoped_lock lock(mutex);
  const OrtMemoryInfo*& memory = gpus[*device.cuda];
  if (memory == nullptr) {
    memory = ask<OrtMemoryInfo*>(ort().CreateMemoryInfo, "Cuda", OrtDeviceAllocator, *device.cuda,
                                 OrtMemTypeDefault);
  }
  return memory;
}

Device device_of(const OrtMemoryInfo* memory) {
  OrtMemoryInfoDeviceType type = OrtMemoryInfoDeviceType_CPU;
  ort().MemoryInfoGetDeviceType(memory, &type);
  // Pinned memory belongs to a GPU, but lies with the CPU.
  if (type == OrtMemoryInfoDeviceType_CPU ||
      ort().MemoryInfoGetDeviceMemType(memory) == OrtDeviceMemoryType_HOST_ACCESSIBLE) {
    return {};
  }
  return {.cuda = ask<int>(ort().MemoryInfoGetId, memory)};
}

}  // namespace onnxsmith::run
