#include "io/wire.h"

#include <bit>
#include <cstring>
#include <memory>

namespace onnxsmith::io::wire {
namespace {

static_assert(std::endian::native == std::endian::little, "weights are views of the file's bytes");

constexpr uint64_t kLargestFieldNumber = (1U << 29U) - 1;
constexpr uint64_t kSmallestHole = 4096;  // bytes

uint64_t take_varint(std::string_view& rest) {
  uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    if (rest.empty()) throw Malformed("it ends within a number");
    const auto byte = static_cast<uint8_t>(rest.front());
    rest.remove_prefix(1);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  throw Malformed("a number has more than 64 bits");
}

std::string_view take(std::string_view& rest, uint64_t size) {
  if (size > rest.size()) {
    throw Malformed(formatted("a field needs {} bytes, but only {} are left", size, rest.size()));
  }
  const std::string_view taken = rest.substr(0, size);
  rest.remove_prefix(size);
  return taken;
}

void expect(const Field& field, Encoding encoding) {
  if (field.encoding != encoding) {
    throw Malformed(formatted("field {} has the wrong encoding", field.number));
  }
}

float take_float(std::string_view& rest) {
  float value = 0;
  std::memcpy(&value, take(rest, sizeof value).data(), sizeof value);
  return value;
}

}  // namespace

int64_t Field::integer() const {
  expect(*this, Encoding::Varint);
  std::string_view rest = payload;
  return static_cast<int64_t>(take_varint(rest));
}

float Field::real() const {
  expect(*this, Encoding::Fixed32);
  std::string_view rest = payload;
  return take_float(rest);
}

std::string_view Field::bytes() const {
  expect(*this, Encoding::Delimited);
  return payload;
}

void Field::append_to(Ints& values) const {
  if (encoding != Encoding::Delimited) expect(*this, Encoding::Varint);
  for (std::string_view rest = payload; !rest.empty();) {
    values.push_back(static_cast<int64_t>(take_varint(rest)));
  }
}

void Field::append_to(std::vector<float>& values) const {
  if (encoding != Encoding::Delimited) expect(*this, Encoding::Fixed32);
  for (std::string_view rest = payload; !rest.empty();) values.push_back(take_float(rest));
}

Fields& Fields::operator++() {
  field_.number = 0;
  if (rest_.empty()) return *this;
  const char* start = rest_.data();
  const uint64_t tag = take_varint(rest_);
  const uint64_t number = tag >> 3U;
  if (number == 0 || number > kLargestFieldNumber) throw Malformed("a field has no valid number");
  field_.number = static_cast<uint32_t>(number);
  field_.encoding = static_cast<Encoding>(tag & 7U);
  switch (field_.encoding) {
    case Encoding::Varint: {
      const char* payload = rest_.data();
      take_varint(rest_);
      field_.payload = {payload, std::to_address(rest_.begin())};
      break;
    }
    case Encoding::Fixed32:
      field_.payload = take(rest_, 4);
      break;
    case Encoding::Fixed64:
      field_.payload = take(rest_, 8);
      break;
    case Encoding::Delimited:
      field_.payload = take(rest_, take_varint(rest_));
      break;
    default:
      throw Malformed("a field has no valid encoding");
  }
  field_.whole = {start, std::to_address(rest_.begin())};
  return *this;
}

std::optional<Field> find(std::string_view message, uint32_t number) {
  std::optional<Field> found;
  for (const Field& field : Fields(message)) {
    if (field.number == number) found = field;
  }
  return found;
}

std::string_view find_bytes(std::string_view message, uint32_t number) {
  const std::optional<Field> found = find(message, number);
  return found ? found->bytes() : std::string_view();
}

void Message::varint(uint64_t value) {
  for (; value >= 0x80; value >>= 7U) framing_.push_back(static_cast<char>(value | 0x80U));
  framing_.push_back(static_cast<char>(value));
}

void Message::tag(uint32_t number, Encoding encoding) {
  varint(uint64_t{number} << 3U | static_cast<uint64_t>(encoding));
}

Message& Message::integer(uint32_t number, int64_t value) {
  tag(number, Encoding::Varint);
  varint(static_cast<uint64_t>(value));
  return *this;
}

Message& Message::real(uint32_t number, float value) {
  tag(number, Encoding::Fixed32);
  return verbatim({reinterpret_cast<const char*>(&value), sizeof value});
}

Message& Message::bytes(uint32_t number, std::string_view value) {
  tag(number, Encoding::Delimited);
  varint(value.size());
  return verbatim(value);
}

Message& Message::optional_bytes(uint32_t number, std::string_view value) {
  return value.empty() ? *this : bytes(number, value);
}

Message& Message::nested(uint32_t number, const Message& message) {
  tag(number, Encoding::Delimited);
  varint(message.size());
  for (const Hole& hole : message.holes_) {
    holes_.push_back({.position = framing_.size() + hole.position, .tensor = hole.tensor});
  }
  hole_bytes_ += message.hole_bytes_;
  return verbatim(message.framing_);
}

Message& Message::elements(uint32_t number, const Tensor& tensor) {
  if (tensor.byte_size() < kSmallestHole) return bytes(number, as_text(tensor.bytes().bytes));
  tag(number, Encoding::Delimited);
  varint(tensor.byte_size());
  holes_.push_back({.position = framing_.size(), .tensor = tensor});
  hole_bytes_ += tensor.byte_size();
  return *this;
}

Message& Message::verbatim(std::string_view fields) {
  framing_ += fields;
  return *this;
}

std::string Message::str() const {
  std::string whole;
  whole.reserve(size());
  size_t done = 0;
  for (const Hole& hole : holes_) {
    whole.append(framing_, done, hole.position - done);
    whole += as_text(hole.tensor.bytes().bytes);
    done = hole.position;
  }
  whole.append(framing_, done);
  return whole;
}

}  // namespace onnxsmith::io::wire
