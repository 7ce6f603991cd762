// What a session takes and gives, without a copy and on any device.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "tensor/tensor.h"

struct OrtValue;

namespace onnxsmith::run {

/// The CPU, unless it has the number of a GPU.
struct Device {
  std::optional<int> cuda;
  bool operator==(const Device&) const = default;
};

/// Numbers in row-major order, in memory that something else holds.
struct Array {
  DType dtype = DType::Unknown;
  std::span<const int64_t> dims;
  void* data = nullptr;
  Device device;

  size_t byte_size() const;
};

/// A tensor, sequence or map of ONNX Runtime's. It may outlive the session that made it.
class Value {
 public:
  enum class Kind : uint8_t { Absent, Tensor, Sequence, Map, Other };

  Value() = default;
  /// Takes it over.
  explicit Value(OrtValue* value) : value_(value) {}

  /// The array's memory must outlive the value.
  static Value view(const Array& array);
  /// Reads the elements in place, unless they are strings or not aligned.
  static Value of(const Tensor& tensor);
  static Value sequence(std::vector<Value> elements);
  /// Of two vectors.
  static Value map(Value keys, Value values);

  Kind kind() const;
  /// Of a tensor; valid while the value lives. Strings have no `data`.
  Array array() const;
  /// Of a tensor on the CPU, without a copy of its numbers.
  Tensor to_tensor() &&;
  /// A sequence's elements, or a map's keys and values, on the CPU.
  std::vector<Value> parts() const;

  const OrtValue* get() const { return value_.get(); }

 private:
  struct Release {
    void operator()(OrtValue* value) const;
  };
  static Value container(Kind kind, std::vector<Value> parts);

  /// What `value_` reads.
  std::shared_ptr<const void> storage_;
  std::unique_ptr<OrtValue, Release> value_;
};

}  // namespace onnxsmith::run
