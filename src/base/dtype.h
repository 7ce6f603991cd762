#pragma once

#include <cstdint>
#include <string_view>

namespace onnxsmith {

/// Element types, numbered as in ONNX's `TensorProto.DataType`.
enum class DType : uint8_t {
  Unknown,
  Float32,
  UInt8,
  Int8,
  UInt16,
  Int16,
  Int32,
  Int64,
  String,
  Bool,
  Float16,
  Float64,
  UInt32,
  UInt64,
  Complex64,
  Complex128,
  BFloat16,
  Float8E4M3FN,
  Float8E4M3FNUZ,
  Float8E5M2,
  Float8E5M2FNUZ,
  UInt4,
  Int4,
  Float4E2M1,
  Float8E8M0,
  UInt2,
  Int2,
  Float6E2M3,
  Float6E3M2,
};
inline constexpr int kDTypeCount = 29;

/// Throws for a code that ONNX does not define.
DType dtype_from_code(int64_t code);
inline int64_t code(DType dtype) { return static_cast<int64_t>(dtype); }

/// As NumPy spells it: "float32".
std::string_view name(DType dtype);
/// As ONNX's schemas and text syntax spell it: "float".
std::string_view onnx_name(DType dtype);

/// The width of one element; 0 for strings.
int bits(DType dtype);

/// Real floating point of any width.
bool is_float(DType dtype);
/// Signed or unsigned; not bool.
bool is_integer(DType dtype);
bool is_unsigned(DType dtype);
bool is_complex(DType dtype);
/// Bool, integers of 8 to 64 bits and floats of 16 to 64 bits: the types that we compute with.
bool is_arithmetic(DType dtype);

/// The finite limits of an arithmetic type.
double lowest(DType dtype);
double highest(DType dtype);
/// The gap between 1 and the next value of a float type; 0 for other types.
double epsilon(DType dtype);

/// Whether `to` holds every value of `from` exactly.
bool holds_exactly(DType to, DType from);

template <typename T>
inline constexpr DType kDTypeOf = DType::Unknown;
template <>
inline constexpr DType kDTypeOf<float> = DType::Float32;
template <>
inline constexpr DType kDTypeOf<double> = DType::Float64;
template <>
inline constexpr DType kDTypeOf<bool> = DType::Bool;
template <>
inline constexpr DType kDTypeOf<int8_t> = DType::Int8;
template <>
inline constexpr DType kDTypeOf<int16_t> = DType::Int16;
template <>
inline constexpr DType kDTypeOf<int32_t> = DType::Int32;
template <>
inline constexpr DType kDTypeOf<int64_t> = DType::Int64;
template <>
inline constexpr DType kDTypeOf<uint8_t> = DType::UInt8;
template <>
inline constexpr DType kDTypeOf<uint16_t> = DType::UInt16;
template <>
inline constexpr DType kDTypeOf<uint32_t> = DType::UInt32;
template <>
inline constexpr DType kDTypeOf<uint64_t> = DType::UInt64;

}  // namespace onnxsmith
