#include "run/value.h"

#include <algorithm>
#include <string>
#include <utility>

#include "run/types.h"

namespace onnxsmith::run {
namespace {

OrtValue* allocate(const Tensor& like) {
  return ask<OrtValue*>(ort().CreateTensorAsOrtValue, allocator(), like.dims().data(),
                        like.dims().size(), to_element_type(like.dtype()));
}

void write_strings(const Tensor& tensor, OrtValue* value) {
  size_t index = 0;
  for (const std::string& text : tensor.to_strings()) {
    std::ranges::copy(
        text, ask<char*>(ort().GetResizedStringTensorElementBuffer, value, index++, text.size()));
  }
}

Tensor read_strings(const OrtValue* value, Ints dims) {
  std::vector<std::string> strings(element_count(dims));
  for (size_t i = 0; i < strings.size(); ++i) {
    strings[i].resize(ask<size_t>(ort().GetStringTensorElementLength, value, i));
    check(ort().GetStringTensorElement(value, strings[i].size(), i, strings[i].data()));
  }
  return Tensor::strings(std::move(dims), std::move(strings));
}

}  // namespace

size_t Array::byte_size() const {
  return static_cast<size_t>((element_count(dims) * bits(dtype) + 7) / 8);
}

void Value::Release::operator()(OrtValue* value) const { ort().ReleaseValue(value); }

Value Value::view(const Array& array) {
  return Value(ask<OrtValue*>(ort().CreateTensorWithDataAsOrtValue, memory_of(array.device),
                              array.data, array.byte_size(), array.dims.data(), array.dims.size(),
                              to_element_type(array.dtype)));
}

Value Value::of(const Tensor& tensor) {
  if (tensor.dtype() == DType::String) {
    Value strings(allocate(tensor));
    write_strings(tensor, strings.value_.get());
    return strings;
  }
  Buffer elements = tensor.bytes();
  const auto alignment = static_cast<uintptr_t>(std::max(1, bits(tensor.dtype()) / 8));
  if (elements.bytes.empty() ||
      reinterpret_cast<uintptr_t>(elements.bytes.data()) % alignment != 0) {
    Value copy(allocate(tensor));
    std::ranges::copy(elements.bytes, static_cast<std::byte*>(copy.array().data));
    return copy;
  }
  // ONNX Runtime never writes to what it is given.
  Value value = view({.dtype = tensor.dtype(),
                      .dims = tensor.dims(),
                      .data = const_cast<std::byte*>(elements.bytes.data())});
  value.storage_ = std::move(elements.owner);
  return value;
}

Value Value::container(Kind kind, std::vector<Value> parts) {
  std::vector<const OrtValue*> pointers;
  for (const Value& part : parts) pointers.push_back(part.get());
  Value whole(ask<OrtValue*>(ort().CreateValue, pointers.data(), pointers.size(),
                             kind == Kind::Map ? ONNX_TYPE_MAP : ONNX_TYPE_SEQUENCE));
  whole.storage_ = std::make_shared<const std::vector<Value>>(std::move(parts));
  return whole;
}

Value Value::sequence(std::vector<Value> elements) {
  return container(Kind::Sequence, std::move(elements));
}

Value Value::map(Value keys, Value values) {
  std::vector<Value> parts;
  parts.push_back(std::move(keys));
  parts.push_back(std::move(values));
  return container(Kind::Map, std::move(parts));
}

Value::Kind Value::kind() const {
  if (!value_ || ask<int>(ort().HasValue, get()) == 0) return Kind::Absent;
  if (ask<int>(ort().IsTensor, get()) != 0) return Kind::Tensor;
  const auto type = ask<ONNXType>(ort().GetValueType, get());
  if (type == ONNX_TYPE_SEQUENCE) return Kind::Sequence;
  return type == ONNX_TYPE_MAP ? Kind::Map : Kind::Other;
}

Array Value::array() const {
  ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  const int64_t* dims = nullptr;
  size_t rank = 0;
  check(ort().GetTensorElementTypeAndShapeDataReference(get(), &type, &dims, &rank));
  Array array = {.dtype = to_dtype(type),
                 .dims = {dims, rank},
                 .device = device_of(ask<const OrtMemoryInfo*>(ort().GetTensorMemoryInfo, get()))};
  if (array.dtype != DType::String)
    array.data = ask<void*>(ort().GetTensorMutableData, value_.get());
  return array;
}

Tensor Value::to_tensor() && {
  const Array numbers = array();
  Ints dims(numbers.dims.begin(), numbers.dims.end());
  if (numbers.dtype == DType::String) return read_strings(get(), std::move(dims));
  const Bytes bytes(static_cast<const std::byte*>(numbers.data), numbers.byte_size());
  return Tensor::view(numbers.dtype, std::move(dims),
                      {.bytes = bytes, .owner = std::make_shared<const Value>(std::move(*this))});
}

std::vector<Value> Value::parts() const {
  std::vector<Value> parts;
  const auto count = static_cast<int>(ask<size_t>(ort().GetValueCount, get()));
  for (int i = 0; i < count; ++i) {
    parts.emplace_back(ask<OrtValue*>(ort().GetValue, get(), i, allocator()));
  }
  return parts;
}

}  // namespace onnxsmith::run
