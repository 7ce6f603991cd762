#include "io/tensor_proto.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <limits>
#include <utility>
#include <vector>

#include "io/onnx_fields.h"
#include "io/type_proto.h"

namespace onnxsmith::io {
namespace {

using wire::Field;
using wire::Fields;

/// The fields of a TensorProto that hold its elements, or say where they are.
struct Payload {
  std::string_view raw;
  std::vector<Field> typed;
  bool external = false;
  std::string_view location, offset, length;
};

uint64_t bytes_needed(DType dtype, const Ints& dims) {
  const auto count = static_cast<uint64_t>(element_count(dims));
  if (count > std::numeric_limits<uint64_t>::max() / 256) fail("it is too large");
  return (count * bits(dtype) + 7) / 8;
}

Buffer part_of(const Buffer& file, std::string_view part) {
  if (part.empty()) return Buffer::own({});
  return file.part(part.data() - wire::as_text(file.bytes).data(), part.size());
}

uint64_t parse_count(std::string_view text) {
  uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || end != text.end()) {
    fail("{} is no valid offset or length in a data file", quote(text));
  }
  return count;
}

Buffer external_elements(const Payload& payload, uint64_t needed, DataFolder& folder) {
  const Buffer& file = folder.open(payload.location);
  const uint64_t offset = payload.offset.empty() ? 0 : parse_count(payload.offset);
  // Some writers give a length of 0 for "as much as the shape needs".
  const uint64_t length = payload.length.empty() ? 0 : parse_count(payload.length);
  if (length != 0 && length != needed) {
    fail("it needs {} bytes, but is said to have {} in {}", needed, length,
         quote(payload.location));
  }
  if (offset > file.bytes.size() || needed > file.bytes.size() - offset) {
    fail("it needs {} bytes from offset {}, but its data file {} has only {}. Copy that file again",
         needed, offset, quote(payload.location), file.bytes.size());
  }
  return file.part(offset, needed);
}

uint32_t typed_field(DType dtype) {
  switch (dtype) {
    case DType::Float32:
    case DType::Complex64:
      return TensorField::Floats;
    case DType::Float64:
    case DType::Complex128:
      return TensorField::Doubles;
    case DType::Int64:
      return TensorField::Int64s;
    case DType::UInt32:
    case DType::UInt64:
      return TensorField::UInt64s;
    case DType::String:
      return TensorField::Strings;
    default:
      return TensorField::Int32s;
  }
}

/// Each entry is one element, but that types of 2 and 4 bits come packed, a byte to an entry.
std::string pack_entries(const Ints& entries, DType dtype) {
  std::string packed;
  if (bits(dtype) == 6) {
    packed.resize((entries.size() * 6 + 7) / 8);
    for (size_t bit = 0; bit < entries.size() * 6; ++bit) {
      packed[bit / 8] |= static_cast<char>((entries[bit / 6] >> (bit % 6) & 1) << (bit % 8));
    }
    return packed;
  }
  const size_t width = std::max(bits(dtype) / 8, 1);
  packed.resize(entries.size() * width);
  for (size_t i = 0; i < entries.size(); ++i) {
    const int64_t entry = dtype == DType::Bool ? int64_t{entries[i] != 0} : entries[i];
    std::memcpy(&packed[i * width], &entry, width);
  }
  return packed;
}

Buffer typed_elements(const std::vector<Field>& fields, DType dtype, const Buffer& file) {
  const uint32_t number = typed_field(dtype);
  if (number == TensorField::Floats || number == TensorField::Doubles) {
    if (fields.size() == 1) return part_of(file, fields[0].payload);
    std::string joined;
    for (const Field& field : fields) joined += field.payload;
    return Buffer::own(std::move(joined));
  }
  Ints entries;
  for (const Field& field : fields) field.append_to(entries);
  return Buffer::own(pack_entries(entries, dtype));
}

Tensor make_tensor(DType dtype, Ints dims, const Payload& payload, const Buffer& file,
                   DataFolder& folder) {
  if (dtype == DType::Unknown) fail("it has no data type");
  for (const Field& field : payload.typed) {
    if (field.number != typed_field(dtype)) fail("its elements are not stored as {}", name(dtype));
  }
  if (dtype == DType::String) {
    std::vector<std::string> strings;
    for (const Field& field : payload.typed) strings.emplace_back(field.bytes());
    if (std::cmp_not_equal(strings.size(), element_count(dims))) {
      fail("it has {} strings for the shape {}", strings.size(), to_string(dims));
    }
    return Tensor::strings(std::move(dims), std::move(strings));
  }
  const uint64_t needed = bytes_needed(dtype, dims);
  Buffer data = payload.external       ? external_elements(payload, needed, folder)
                : !payload.raw.empty() ? part_of(file, payload.raw)
                                       : typed_elements(payload.typed, dtype, file);
  if (data.bytes.size() != needed) {
    fail("it has {} bytes, but {}{} needs {}", data.bytes.size(), name(dtype), to_string(dims),
         needed);
  }
  return Tensor::view(dtype, std::move(dims), std::move(data));
}

void add_entry(wire::Message& tensor, std::string_view key, std::string_view value) {
  tensor.nested(TensorField::ExternalData,
                wire::Message().bytes(EntryField::Key, key).bytes(EntryField::Value, value));
}

}  // namespace

StoredTensor decode_tensor(std::string_view proto, const Buffer& file, DataFolder& folder) {
  StoredTensor stored;
  Ints dims;
  int64_t type_code = 0;
  Payload payload;
  for (const Field& field : Fields(proto)) {
    switch (field.number) {
      case TensorField::Dims:
        field.append_to(dims);
        break;
      case TensorField::DataType:
        type_code = field.integer();
        break;
      case TensorField::Name:
        stored.name = field.bytes();
        break;
      case TensorField::RawData:
        payload.raw = field.bytes();
        break;
      case TensorField::Floats:
      case TensorField::Doubles:
      case TensorField::Int32s:
      case TensorField::Int64s:
      case TensorField::UInt64s:
        if (!field.payload.empty()) payload.typed.push_back(field);
        break;
      case TensorField::Strings:
        payload.typed.push_back(field);
        break;
      case TensorField::DataLocation:
        payload.external = field.integer() == kExternalDataLocation;
        break;
      case TensorField::ExternalData: {
        const std::string_view key = wire::find_bytes(field.bytes(), EntryField::Key);
        const std::string_view value = wire::find_bytes(field.bytes(), EntryField::Value);
        if (key == "location") payload.location = value;
        if (key == "offset") payload.offset = value;
        if (key == "length") payload.length = value;
        break;
      }
      case TensorField::Segment:
        unsupported("the tensor {} is stored in segments, which no runtime reads",
                    quote(wire::find_bytes(proto, TensorField::Name)));
      default:
        stored.extras += field.whole;
    }
  }
  try {
    check_rank(dims.size());
    stored.tensor = make_tensor(dtype_from_code(type_code), std::move(dims), payload, file, folder);
  } catch (const Error& error) {
    fail("cannot read {}: {}",
         stored.name.empty() ? "a tensor" : "the tensor " + quote(stored.name), error.what());
  }
  return stored;
}

StoredSparseTensor decode_sparse_tensor(std::string_view proto, const Buffer& file,
                                        DataFolder& folder) {
  StoredSparseTensor sparse;
  wire::Message message;
  Ints dims;
  DType dtype = DType::Unknown;
  for (const Field& field : Fields(proto)) {
    if (field.number == SparseTensorField::Dims) field.append_to(dims);
    if (field.number != SparseTensorField::Values && field.number != SparseTensorField::Indices) {
      message.verbatim(field.whole);
      continue;
    }
    const StoredTensor part = decode_tensor(field.bytes(), file, folder);
    message.nested(field.number, encode_tensor(part.tensor, part.name).verbatim(part.extras));
    if (field.number == SparseTensorField::Values) {
      sparse.name = part.name;
      dtype = part.tensor.dtype();
    }
  }
  element_count(dims);  // throws if they are invalid
  sparse.type = ir::Type::tensor(dtype, ir::to_shape(dims));
  sparse.proto = message.str();
  return sparse;
}

wire::Message rename_sparse_tensor(std::string_view proto, std::string_view name) {
  wire::Message sparse;
  for (const Field& field : Fields(proto)) {
    if (field.number != SparseTensorField::Values) {
      sparse.verbatim(field.whole);
      continue;
    }
    wire::Message values;
    for (const Field& inner : Fields(field.bytes())) {
      if (inner.number != TensorField::Name) values.verbatim(inner.whole);
    }
    sparse.nested(field.number, values.bytes(TensorField::Name, name));
  }
  return sparse;
}

wire::Message encode_tensor(const Tensor& tensor, std::string_view name,
                            const std::optional<ExternalPlace>& place) {
  wire::Message message;
  for (const int64_t dim : tensor.dims()) message.integer(TensorField::Dims, dim);
  message.integer(TensorField::DataType, code(tensor.dtype()));
  message.optional_bytes(TensorField::Name, name);
  if (tensor.dtype() == DType::String) {
    for (const std::string& text : tensor.to_strings()) message.bytes(TensorField::Strings, text);
  } else if (place) {
    add_entry(message, "location", place->location);
    add_entry(message, "offset", std::to_string(place->offset));
    add_entry(message, "length", std::to_string(tensor.byte_size()));
    message.integer(TensorField::DataLocation, kExternalDataLocation);
  } else {
    message.elements(TensorField::RawData, tensor);
  }
  return message;
}

}  // namespace onnxsmith::io
