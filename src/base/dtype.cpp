#include "base/dtype.h"

#include <array>
#include <cmath>
#include <limits>

#include "base/error.h"

namespace onnxsmith {
namespace {

enum class Kind : uint8_t { Other, Float, Signed, Unsigned, Complex };

struct Facts {
  std::string_view name;
  std::string_view onnx_name;
  Kind kind;
  int bits;
  int precision = 0;  // significant bits of a float
};

constexpr std::array<Facts, kDTypeCount> kFacts = {{
    {"unknown", "undefined", Kind::Other, 0},
    {"float32", "float", Kind::Float, 32, 24},
    {"uint8", "uint8", Kind::Unsigned, 8},
    {"int8", "int8", Kind::Signed, 8},
    {"uint16", "uint16", Kind::Unsigned, 16},
    {"int16", "int16", Kind::Signed, 16},
    {"int32", "int32", Kind::Signed, 32},
    {"int64", "int64", Kind::Signed, 64},
    {"string", "string", Kind::Other, 0},
    {"bool", "bool", Kind::Other, 8},
    {"float16", "float16", Kind::Float, 16, 11},
    {"float64", "double", Kind::Float, 64, 53},
    {"uint32", "uint32", Kind::Unsigned, 32},
    {"uint64", "uint64", Kind::Unsigned, 64},
    {"complex64", "complex64", Kind::Complex, 64},
    {"complex128", "complex128", Kind::Complex, 128},
    {"bfloat16", "bfloat16", Kind::Float, 16, 8},
    {"float8_e4m3fn", "float8e4m3fn", Kind::Float, 8, 4},
    {"float8_e4m3fnuz", "float8e4m3fnuz", Kind::Float, 8, 4},
    {"float8_e5m2", "float8e5m2", Kind::Float, 8, 3},
    {"float8_e5m2fnuz", "float8e5m2fnuz", Kind::Float, 8, 3},
    {"uint4", "uint4", Kind::Unsigned, 4},
    {"int4", "int4", Kind::Signed, 4},
    {"float4_e2m1fn", "float4e2m1", Kind::Float, 4, 2},
    {"float8_e8m0fnu", "float8e8m0", Kind::Float, 8, 1},
    {"uint2", "uint2", Kind::Unsigned, 2},
    {"int2", "int2", Kind::Signed, 2},
    {"float6_e2m3fn", "float6e2m3", Kind::Float, 6, 4},
    {"float6_e3m2fn", "float6e3m2", Kind::Float, 6, 3},
}};

const Facts& facts(DType dtype) { return kFacts.at(static_cast<size_t>(dtype)); }

int magnitude_bits(DType integer) { return bits(integer) - (is_unsigned(integer) ? 0 : 1); }

}  // namespace

DType dtype_from_code(int64_t code) {
  if (code < 0 || code >= kDTypeCount) {
    fail("data type {} is unknown: the file is damaged, or needs a newer onnxsmith", code);
  }
  return static_cast<DType>(code);
}

std::string_view name(DType dtype) { return facts(dtype).name; }
std::string_view onnx_name(DType dtype) { return facts(dtype).onnx_name; }
int bits(DType dtype) { return facts(dtype).bits; }
bool is_float(DType dtype) { return facts(dtype).kind == Kind::Float; }
bool is_unsigned(DType dtype) { return facts(dtype).kind == Kind::Unsigned; }
bool is_integer(DType dtype) { return facts(dtype).kind == Kind::Signed || is_unsigned(dtype); }
bool is_complex(DType dtype) { return facts(dtype).kind == Kind::Complex; }

bool is_arithmetic(DType dtype) {
  return dtype == DType::Bool || (is_integer(dtype) && bits(dtype) >= 8) ||
         (is_float(dtype) && bits(dtype) >= 16);
}

double highest(DType dtype) {
  switch (dtype) {
    case DType::Bool:
      return 1;
    case DType::Float16:
      return 65504;
    case DType::BFloat16:
      return 0x1.fep127;
    case DType::Float32:
      return std::numeric_limits<float>::max();
    case DType::Float64:
      return std::numeric_limits<double>::max();
    default:
      if (!is_integer(dtype)) fail("{} has no numeric limits", name(dtype));
      return std::ldexp(1.0, magnitude_bits(dtype)) - 1;
  }
}

double lowest(DType dtype) {
  if (dtype == DType::Bool || is_unsigned(dtype)) return 0;
  return is_integer(dtype) ? -std::ldexp(1.0, magnitude_bits(dtype)) : -highest(dtype);
}

double epsilon(DType dtype) {
  return is_float(dtype) ? std::ldexp(1.0, 1 - facts(dtype).precision) : 0;
}

bool holds_exactly(DType to, DType from) {
  if (to == from) return true;
  if (!is_arithmetic(to) || !is_arithmetic(from) || to == DType::Bool) return false;
  if (from == DType::Bool) return true;
  if (is_float(from)) return is_float(to) && bits(to) > bits(from);
  if (is_float(to)) return facts(to).precision >= magnitude_bits(from);
  return (is_unsigned(from) || !is_unsigned(to)) && magnitude_bits(to) >= magnitude_bits(from);
}

}  // namespace onnxsmith
