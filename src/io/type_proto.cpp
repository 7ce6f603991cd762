#include "io/type_proto.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "io/onnx_fields.h"
#include "io/wire.h"

namespace onnxsmith::io {
namespace {

using Kind = ir::Type::Kind;
using wire::Field;
using wire::Fields;

constexpr int kDeepestType = 32;

/// Exporters write these for "any size", so two of them need not be equal.
bool is_placeholder(std::string_view name) {
  static constexpr std::array<std::string_view, 10> kWords = {
      "", "?", "*", "_", "none", "null", "unk", "unknown", "dynamic", "any"};
  std::string lower(trim(name));
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower.starts_with('-') || std::ranges::find(kWords, lower) != kWords.end();
}

bool is_plain_name(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '.';
  });
}

/// Runtimes take equal names for equal sizes, so the name must be unambiguous. Empty if it is not.
std::string dim_name(const sym::Expr& dim) {
  if (const sym::Symbol* symbol = dim.as_symbol()) return symbol->name;
  const auto plain = [](const sym::Expr& part) { return is_plain_name(part.as_symbol()->name); };
  return std::ranges::all_of(dim.symbols(), plain) ? sym::to_string(dim) : std::string();
}

wire::Message encode_shape(const ir::Shape& shape) {
  wire::Message message;
  for (const sym::Expr& size : shape) {
    wire::Message dim;
    if (size.is_constant()) {
      dim.integer(DimField::Value, *size.constant());
    } else {
      dim.optional_bytes(DimField::Param, dim_name(size));
    }
    message.nested(ShapeField::Dim, dim);
  }
  return message;
}

}  // namespace

void check_rank(size_t rank) {
  constexpr size_t kMostAxes = 64;
  if (rank > kMostAxes) unsupported("a shape has more than {} axes, which is the limit", kMostAxes);
}

sym::Expr TypeDecoder::decode_dim(std::string_view proto, bool is_input) {
  std::string_view name;
  for (const Field& field : Fields(proto)) {
    if (field.number == DimField::Value && field.integer() >= 0) return field.integer();
    if (field.number == DimField::Param) name = field.bytes();
  }
  if (const auto found = symbols_.find(name); found != symbols_.end()) return found->second;
  if (!is_input) return sym::Expr::unknown();
  if (is_placeholder(name)) return sym::Expr::unknown();
  return symbols_[name] = sym::Expr::symbol({.name = std::string(name)});
}

ir::Type TypeDecoder::decode(std::string_view proto, bool is_input, int depth) {
  if (depth > kDeepestType) fail("a type is nested more than {} deep", kDeepestType);
  ir::Type type;
  for (const Field& field : Fields(proto)) {
    if (field.number == TypeField::Tensor) {
      const auto element = wire::find(field.bytes(), ContainerField::Element);
      type = ir::Type::tensor(dtype_from_code(element ? element->integer() : 0));
      const auto shape = wire::find(field.bytes(), ContainerField::Shape);
      if (!shape) continue;
      type.shape.emplace();
      for (const Field& dim : Fields(shape->bytes())) {
        if (dim.number == ShapeField::Dim) type.shape->push_back(decode_dim(dim.bytes(), is_input));
        check_rank(type.shape->size());
      }
    } else if (field.number == TypeField::Sequence || field.number == TypeField::Optional) {
      type = {.kind = field.number == TypeField::Sequence ? Kind::Sequence : Kind::Optional};
      if (const auto element = wire::find(field.bytes(), ContainerField::Element)) {
        // Each element has sizes of its own, so its names define no symbols.
        type.element = std::make_shared<ir::Type>(decode(element->bytes(), false, depth + 1));
      }
    } else if (field.number != TypeField::Denotation) {
      type = {.kind = Kind::Other};
    }
  }
  return type;
}

std::string encode_type(const ir::Type& type) {
  wire::Message inner;
  if (type.kind == Kind::Tensor && type.dtype != DType::Unknown) {
    inner.integer(ContainerField::Element, code(type.dtype));
    if (type.shape) inner.nested(ContainerField::Shape, encode_shape(*type.shape));
    return wire::Message().nested(TypeField::Tensor, inner).str();
  }
  const std::string element = type.element ? encode_type(*type.element) : std::string();
  if (element.empty()) return {};
  inner.bytes(ContainerField::Element, element);
  const uint32_t number = type.kind == Kind::Sequence ? TypeField::Sequence : TypeField::Optional;
  return wire::Message().nested(number, inner).str();
}

bool supersedes(const ir::Type& inferred, std::string_view declared) {
  if (inferred.kind != Kind::Tensor || inferred.dtype == DType::Unknown) return false;
  const ir::Type stated = TypeDecoder().decode(declared);
  if (stated.kind == Kind::Other) return false;
  if (stated.dtype != inferred.dtype) return true;
  if (!inferred.shape) return false;
  const auto constant = [](const sym::Expr& dim) { return dim.constant(); };
  return !stated.shape ||
         !std::ranges::equal(*stated.shape, *inferred.shape, {}, constant, constant);
}

}  // namespace onnxsmith::io
