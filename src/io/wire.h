// Protobuf's wire format. Reading gives views of the input, and writing leaves holes for weights.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "tensor/tensor.h"

namespace onnxsmith::io::wire {

/// The bytes are no protobuf message of the expected kind.
class Malformed : public Error {
 public:
  using Error::Error;
};

enum class Encoding : uint8_t { Varint = 0, Fixed64 = 1, Delimited = 2, Fixed32 = 5 };

struct Field {
  uint32_t number = 0;
  Encoding encoding = Encoding::Varint;
  /// What follows the tag and the length.
  std::string_view payload;
  /// With the tag, to pass the field on as it is.
  std::string_view whole;

  // These throw `Malformed` if the field has another encoding.
  int64_t integer() const;
  float real() const;
  /// A string or a nested message.
  std::string_view bytes() const;
  /// Adds the elements of a repeated field, packed or not.
  void append_to(Ints& values) const;
  void append_to(std::vector<float>& values) const;
};

/// The fields of a message, for one range-based `for`.
class Fields {
 public:
  explicit Fields(std::string_view message) : rest_(message) {}

  struct End {};
  Fields begin() const { return ++Fields(*this); }
  static End end() { return {}; }
  bool operator==(End /*end*/) const { return field_.number == 0; }
  const Field& operator*() const { return field_; }
  Fields& operator++();

 private:
  std::string_view rest_;
  Field field_;
};

/// The last field with this number, which is the one that counts.
std::optional<Field> find(std::string_view message, uint32_t number);
/// Its payload; empty if there is none.
std::string_view find_bytes(std::string_view message, uint32_t number);

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}
inline Bytes as_bytes(std::string_view text) { return std::as_bytes(std::span(text)); }

/// A message that is being written.
class Message {
 public:
  /// The elements of `tensor` belong in front of `framing()[position]`.
  struct Hole {
    size_t position = 0;
    Tensor tensor;
  };

  Message& integer(uint32_t number, int64_t value);
  Message& real(uint32_t number, float value);
  Message& bytes(uint32_t number, std::string_view value);
  /// Leaves out an empty string.
  Message& optional_bytes(uint32_t number, std::string_view value);
  Message& nested(uint32_t number, const Message& message);
  /// The tensor's elements, which are not read yet unless they are few.
  Message& elements(uint32_t number, const Tensor& tensor);
  /// Fields that are already serialized.
  Message& verbatim(std::string_view fields);

  uint64_t size() const { return framing_.size() + hole_bytes_; }
  /// All but the holes.
  const std::string& framing() const { return framing_; }
  const std::vector<Hole>& holes() const { return holes_; }
  /// With the holes filled.
  std::string str() const;

 private:
  void varint(uint64_t value);
  void tag(uint32_t number, Encoding encoding);

  std::string framing_;
  std::vector<Hole> holes_;
  uint64_t hole_bytes_ = 0;
};

}  // namespace onnxsmith::io::wire
