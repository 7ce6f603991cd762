#include "io/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <numeric>
#include <optional>
#include <utility>

#include "base/error.h"
#include "io/zip.h"
#include "tensor/recipes.h"

namespace onnxsmith::io {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kSuffix = ".npy";
constexpr size_t kDataAlignment = 64;
constexpr uint32_t kLastCodePoint = 0x10FFFF;

constexpr std::array<std::pair<std::string_view, DType>, 14> kTypeCodes = {{
    {"b1", DType::Bool},
    {"i1", DType::Int8},
    {"i2", DType::Int16},
    {"i4", DType::Int32},
    {"i8", DType::Int64},
    {"u1", DType::UInt8},
    {"u2", DType::UInt16},
    {"u4", DType::UInt32},
    {"u8", DType::UInt64},
    {"f2", DType::Float16},
    {"f4", DType::Float32},
    {"f8", DType::Float64},
    {"c8", DType::Complex64},
    {"c16", DType::Complex128},
}};

std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

uint32_t little_endian(std::string_view bytes) {
  uint32_t number = 0;
  std::memcpy(&number, bytes.data(), bytes.size());
  return number;
}

int64_t parse_size(std::string_view text) {
  if (text.ends_with('L')) text.remove_suffix(1);  // Python 2
  int64_t size = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), size);
  if (error != std::errc() || end != text.data() + text.size() || size < 0) {
    fail("{} in its header is no size", quote(text));
  }
  return size;
}

/// The rest of the header, a Python dictionary, from the value of `key` on.
std::string_view after_key(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) fail("its header has no '{}'", key);
  return trim(header.substr(colon + 1));
}

struct Header {
  /// Without the byte order: "f4".
  std::string_view type;
  bool big_endian = false;
  bool fortran_order = false;
  Ints dims;
};

Header parse_header(std::string_view text) {
  Header header;
  const std::string_view type = after_key(text, "descr");
  if (type.starts_with('[')) fail("it is an array of records; save each field as its own array");
  header.type = type.empty() ? type : type.substr(1, type.find(type[0], 1) - 1);
  header.big_endian = header.type.starts_with('>');
  if (header.type.find_first_of("<>|=") == 0) header.type.remove_prefix(1);
  header.fortran_order = after_key(text, "fortran_order").starts_with("True");

  const std::string_view shape = after_key(text, "shape");
  const size_t end = shape.find(')');
  if (!shape.starts_with('(') || end == std::string_view::npos) fail("its shape is damaged");
  for (const std::string_view size : split(shape.substr(1, end - 1), ',')) {
    if (!trim(size).empty()) header.dims.push_back(parse_size(trim(size)));
  }
  return header;
}

/// The bytes of all elements, little-endian. Each consists of units of `unit` bytes.
Buffer take_elements(const Header& header, const Buffer& data, uint64_t item_size, size_t unit) {
  const auto count = static_cast<uint64_t>(element_count(header.dims));
  if (count > data.bytes.size() / item_size) fail("it is cut short");
  Buffer elements = data.part(0, count * item_size);
  if (!header.big_endian) return elements;
  std::string swapped(as_text(elements.bytes));
  for (size_t i = 0; i < swapped.size(); i += unit) std::reverse(&swapped[i], &swapped[i] + unit);
  return Buffer::own(std::move(swapped));
}

Ints fortran_strides(const Ints& dims) {
  Ints strides(dims.size());
  std::exclusive_scan(dims.begin(), dims.end(), strides.begin(), int64_t{1}, std::multiplies());
  return strides;
}

void append_utf8(std::string& text, uint32_t point) {
  if (point > kLastCodePoint) fail("a string in it is not Unicode");
  const int trailing = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
  constexpr std::array<uint32_t, 4> kLeads = {0, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(kLeads.at(trailing) | point >> (6 * trailing));
  for (int i = trailing - 1; i >= 0; --i)
    text += static_cast<char>(0x80U | (point >> (6 * i) & 0x3FU));
}

/// Nothing unless it is UTF-8.
std::optional<std::u32string> decode_utf8(std::string_view text) {
  std::u32string points;
  for (size_t i = 0; i < text.size();) {
    const auto lead = static_cast<uint8_t>(text[i++]);
    if ((lead & 0xC0U) == 0x80 || lead > 0xF4) return std::nullopt;
    int trailing = lead < 0x80 ? 0 : lead < 0xE0 ? 1 : lead < 0xF0 ? 2 : 3;
    uint32_t point = trailing == 0 ? lead : lead & (0x3FU >> trailing);
    for (; trailing > 0; --trailing, ++i) {
      if (i == text.size() || (text[i] & 0xC0) != 0x80) return std::nullopt;
      point = point << 6U | (text[i] & 0x3FU);
    }
    if (point > kLastCodePoint) return std::nullopt;
    points += static_cast<char32_t>(point);
  }
  // A longer form of a character than it needs would be read back as other bytes.
  std::string shortest;
  for (const char32_t point : points) append_utf8(shortest, point);
  return shortest == text ? std::optional(std::move(points)) : std::nullopt;
}

Tensor parse_strings(const Header& header, const Buffer& data) {
  const size_t unit = header.type[0] == 'U' ? sizeof(char32_t) : 1;
  const int64_t length = parse_size(header.type.substr(1));
  if (length == 0 || length > INT32_MAX) fail("its strings have an impossible length");
  const size_t item_size = length * unit;
  const Buffer elements = take_elements(header, data, item_size, unit);

  Ints order(element_count(header.dims));
  std::iota(order.begin(), order.end(), 0);
  if (header.fortran_order && !order.empty()) {
    const Buffer places = Tensor::from_ints(DType::Int64, header.dims, order).bytes();
    order = Tensor::strided(DType::Int64, header.dims, fortran_strides(header.dims), 0, places)
                .to_ints();
  }
  std::vector<std::string> strings;
  for (const int64_t place : order) {
    const std::string_view item = as_text(elements.bytes).substr(place * item_size, item_size);
    std::string& text = strings.emplace_back(unit == 1 ? item : "");
    for (size_t i = 0; unit > 1 && i < item_size; i += unit) {
      append_utf8(text, little_endian(item.substr(i, unit)));
    }
    text.erase(text.find_last_not_of('\0') + 1);
  }
  return Tensor::strings(header.dims, std::move(strings));
}

Tensor parse_array(const Header& header, const Buffer& data) {
  if (header.type.starts_with('O')) {
    fail(
        "it holds pickled Python objects, which are never loaded; save numbers or strings, as with "
        "array.astype(str)");
  }
  if (header.type.find_first_of("US") == 0) return parse_strings(header, data);
  for (const auto& [type_code, dtype] : kTypeCodes) {
    if (type_code != header.type) continue;
    const size_t size = bits(dtype) / 8;
    Buffer elements = take_elements(header, data, size, is_complex(dtype) ? size / 2 : size);
    if (!header.fortran_order || elements.bytes.empty()) {
      return Tensor::view(dtype, header.dims, std::move(elements));
    }
    return Tensor::strided(dtype, header.dims, fortran_strides(header.dims), 0,
                           std::move(elements));
  }
  fail("its type {} has no counterpart in ONNX; save it as float32, for one", quote(header.type));
}

Tensor parse_file(const Buffer& file) {
  const std::string_view text = as_text(file.bytes);
  constexpr size_t kLengthOffset = kMagic.size() + 2;
  if (!text.starts_with(kMagic) || text.size() < kLengthOffset + 4) {
    fail("it is no NumPy array; write it with numpy.save or numpy.savez");
  }
  const size_t length_size = text[kMagic.size()] == 1 ? 2 : 4;
  const size_t start = kLengthOffset + length_size;
  const size_t end = start + little_endian(text.substr(kLengthOffset, length_size));
  if (end > text.size()) fail("it is cut short");
  return parse_array(parse_header(text.substr(start, end - start)),
                     file.part(end, text.size() - end));
}

Buffer serialize_header(std::string_view type, const Ints& dims) {
  std::string shape;
  for (const int64_t size : dims) shape += formatted("{},", size);
  std::string text =
      formatted("{{'descr': '<{}', 'fortran_order': False, 'shape': ({})}}", type, shape);
  // The magic, version 2.0, the length, the dictionary and a line feed.
  const size_t unpadded = kMagic.size() + 2 + sizeof(uint32_t) + text.size() + 1;
  text.append((kDataAlignment - unpadded % kDataAlignment) % kDataAlignment, ' ') += '\n';
  const auto length = static_cast<uint32_t>(text.size());
  return Buffer::own(std::string(kMagic) + '\2' + '\0' +
                     std::string(as_text(std::as_bytes(std::span(&length, 1)))) + text);
}

template <typename Text>
std::vector<Buffer> serialize_padded(char kind, const Ints& dims, const std::vector<Text>& items) {
  size_t length = 1;
  for (const Text& item : items) length = std::max(length, item.size());
  std::string data;
  for (Text item : items) {
    item.resize(length);
    data += as_text(std::as_bytes(std::span(item)));
  }
  return {serialize_header(formatted("{}{}", kind, length), dims), Buffer::own(std::move(data))};
}

std::vector<Buffer> serialize_strings(const Tensor& tensor) {
  std::vector<std::u32string> decoded;
  for (const std::string& text : tensor.to_strings()) {
    auto points = decode_utf8(text);
    if (!points) return serialize_padded('S', tensor.dims(), tensor.to_strings());
    decoded.push_back(std::move(*points));
  }
  return serialize_padded('U', tensor.dims(), decoded);
}

std::vector<Buffer> serialize(const Tensor& tensor) {
  if (tensor.dtype() == DType::String) return serialize_strings(tensor);
  if (tensor.dtype() == DType::BFloat16) return serialize(tensor::cast(tensor, DType::Float32));
  for (const auto& [type_code, dtype] : kTypeCodes) {
    if (dtype == tensor.dtype())
      return {serialize_header(type_code, tensor.dims()), tensor.bytes()};
  }
  unsupported("NumPy's files cannot hold {}", name(tensor.dtype()));
}

}  // namespace

Tensor parse_npy(const Buffer& file, const std::string& label) {
  try {
    return parse_file(file);
  } catch (const Error& error) {
    fail("cannot read {}: {}", quote(label), error.what());
  }
}

std::vector<NamedTensor> read_arrays(const std::string& path) {
  const Buffer file = Buffer::map(path);
  if (!is_zip(file.bytes)) return {{.tensor = parse_npy(file, path)}};
  const ZipReader archive(file, path);
  std::vector<NamedTensor> arrays;
  for (const std::string& entry : archive.names()) {
    const size_t length = entry.size() - (entry.ends_with(kSuffix) ? kSuffix.size() : 0);
    arrays.push_back({entry.substr(0, length), parse_npy(archive.read(entry), path + ":" + entry)});
  }
  return arrays;
}

void write_npy(const std::string& path, const Tensor& tensor) {
  OutputFile file(path);
  uint64_t offset = 0;
  for (const Buffer& part : serialize(tensor)) {
    file.write_at(offset, part.bytes);
    offset += part.bytes.size();
  }
  file.commit();
}

void write_npz(const std::string& path, std::span<const NamedTensor> arrays) {
  std::vector<ZipEntry> entries;
  for (const auto& [name, tensor] : arrays) {
    entries.push_back({name + std::string(kSuffix), serialize(tensor)});
  }
  write_zip(path, entries);
}

}  // namespace onnxsmith::io
