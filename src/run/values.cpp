#include "run/values.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"

namespace onnxsmith::run {
namespace {

// ONNX Runtime numbers types as ONNX does up to float4, and these next ones in its own order.
constexpr int kFirstOwnCode = ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2;
constexpr std::array kOwnOrder = {DType::UInt2, DType::Int2, DType::Float8E8M0};

ONNXTensorElementDataType to_element_type(DType dtype) {
  if (code(dtype) < kFirstOwnCode) return static_cast<ONNXTensorElementDataType>(dtype);
  const auto* found = std::ranges::find(kOwnOrder, dtype);
  if (found == kOwnOrder.end()) unsupported("ONNX Runtime takes no {} tensors", name(dtype));
  return static_cast<ONNXTensorElementDataType>(kFirstOwnCode + (found - kOwnOrder.begin()));
}

DType to_dtype(int element_type) {
  if (element_type < kFirstOwnCode) return dtype_from_code(element_type);
  const auto index = static_cast<size_t>(element_type - kFirstOwnCode);
  if (index >= kOwnOrder.size()) unsupported("ONNX Runtime's type {} is unknown", element_type);
  return kOwnOrder.at(index);
}

Owned<OrtValue> copy_strings(const Tensor& tensor) {
  auto value = create<OrtValue>(ort().CreateTensorAsOrtValue, allocator(), tensor.dims().data(),
                                tensor.dims().size(), ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING);
  size_t index = 0;
  for (const std::string& text : tensor.to_strings()) {
    std::ranges::copy(text, ask<char*>(ort().GetResizedStringTensorElementBuffer, value.get(),
                                       index++, text.size()));
  }
  return value;
}

Tensor read_strings(const OrtValue* value, Ints dims) {
  std::vector<std::string> strings(element_count(dims));
  for (size_t i = 0; i < strings.size(); ++i) {
    strings[i].resize(ask<size_t>(ort().GetStringTensorElementLength, value, i));
    check(ort().GetStringTensorElement(value, strings[i].size(), i, strings[i].data()));
  }
  return Tensor::strings(std::move(dims), std::move(strings));
}

Borrowed view(const Tensor& tensor, Buffer elements) {
  // ONNX Runtime never writes to what it is given.
  void* data = const_cast<std::byte*>(elements.bytes.data());
  auto value = create<OrtValue>(ort().CreateTensorWithDataAsOrtValue,
                                ask<const OrtMemoryInfo*>(ort().AllocatorGetInfo, allocator()),
                                data, elements.bytes.size(), tensor.dims().data(),
                                tensor.dims().size(), to_element_type(tensor.dtype()));
  return {std::move(elements), std::move(value)};
}

}  // namespace

Borrowed borrow(const Tensor& tensor) {
  if (tensor.dtype() == DType::String) return {.value = copy_strings(tensor)};
  Buffer elements = tensor.bytes();
  const auto alignment = static_cast<uintptr_t>(std::max(1, bits(tensor.dtype()) / 8));
  if (!elements.bytes.empty() &&
      reinterpret_cast<uintptr_t>(elements.bytes.data()) % alignment == 0) {
    return view(tensor, std::move(elements));
  }
  auto value = create<OrtValue>(ort().CreateTensorAsOrtValue, allocator(), tensor.dims().data(),
                                tensor.dims().size(), to_element_type(tensor.dtype()));
  std::ranges::copy(elements.bytes,
                    static_cast<std::byte*>(ask<void*>(ort().GetTensorMutableData, value.get())));
  return {.value = std::move(value)};
}

Borrowed borrow_weight(const Tensor& tensor) { return view(tensor, tensor.bytes()); }

Tensor to_tensor(Owned<OrtValue> value) {
  const auto info = create<OrtTensorTypeAndShapeInfo>(ort().GetTensorTypeAndShape, value.get());
  const DType dtype =
      to_dtype(ask<ONNXTensorElementDataType>(ort().GetTensorElementType, info.get()));
  Ints dims(ask<size_t>(ort().GetDimensionsCount, info.get()));
  check(ort().GetDimensions(info.get(), dims.data(), dims.size()));
  if (dtype == DType::String) return read_strings(value.get(), std::move(dims));

  const auto* data =
      static_cast<const std::byte*>(ask<void*>(ort().GetTensorMutableData, value.get()));
  const auto size = static_cast<size_t>((element_count(dims) * bits(dtype) + 7) / 8);
  return Tensor::view(dtype, std::move(dims), {.bytes = {data, size}, .owner = std::move(value)});
}

void append_tensors(Owned<OrtValue> value, const std::string& name, std::vector<NamedTensor>& out) {
  if (!value || ask<int>(ort().HasValue, value.get()) == 0) return;
  const auto part = [&](size_t index) {
    return create<OrtValue>(ort().GetValue, value.get(), static_cast<int>(index), allocator());
  };
  switch (ask<ONNXType>(ort().GetValueType, value.get())) {
    case ONNX_TYPE_TENSOR:
      out.push_back({name, to_tensor(std::move(value))});
      return;
    case ONNX_TYPE_SEQUENCE:
      for (size_t i = 0, count = ask<size_t>(ort().GetValueCount, value.get()); i < count; ++i) {
        append_tensors(part(i), formatted("{}[{}]", name, i), out);
      }
      return;
    case ONNX_TYPE_MAP:
      append_tensors(part(0), name + ".keys", out);
      append_tensors(part(1), name + ".values", out);
      return;
    default:
      unsupported("output {} is no tensor, sequence or map", quote(name));
  }
}

}  // namespace onnxsmith::run
