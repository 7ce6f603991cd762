#include "tensor/convert.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

#include "base/error.h"
#include "tensor/scalars.h"
#include "tensor/simd.h"

namespace onnxsmith::tensor {
namespace {

enum class Half : uint16_t {};
enum class BFloat : uint16_t {};
/// Any byte but 0 is true, which a C++ bool may not hold.
enum class Flag : uint8_t {};

template <typename Visitor>
void visit_type(DType dtype, const Visitor& visit) {
  switch (dtype) {
    case DType::Bool:
      return visit(Flag{});
    case DType::Int8:
      return visit(int8_t{});
    case DType::Int16:
      return visit(int16_t{});
    case DType::Int32:
      return visit(int32_t{});
    case DType::Int64:
      return visit(int64_t{});
    case DType::UInt8:
      return visit(uint8_t{});
    case DType::UInt16:
      return visit(uint16_t{});
    case DType::UInt32:
      return visit(uint32_t{});
    case DType::UInt64:
      return visit(uint64_t{});
    case DType::Float16:
      return visit(Half{});
    case DType::BFloat16:
      return visit(BFloat{});
    case DType::Float32:
      return visit(float{});
    case DType::Float64:
      return visit(double{});
    default:
      fail("{} values cannot be used as numbers here", name(dtype));
  }
}

float number(Half x) { return from_half(static_cast<uint16_t>(x)); }
float number(BFloat x) { return from_bfloat(static_cast<uint16_t>(x)); }
bool number(Flag x) { return x != Flag{}; }
template <typename T>
T number(T x) {
  return x;
}

/// Rounds to odd, so that rounding again to fewer bits gives what one rounding would.
float sticky_float(double value) {
  const auto nearest = static_cast<float>(value);
  auto word = std::bit_cast<uint32_t>(nearest);
  if (nearest == value || std::isnan(value) || word % 2 == 1) return nearest;
  return std::bit_cast<float>(std::abs(nearest) > std::abs(value) ? word - 1 : word + 1);
}

template <typename To, typename Wide>
To narrow(Wide value) {
  if constexpr (std::is_same_v<To, Flag>) {
    return static_cast<Flag>(value != 0);
  } else if constexpr (std::is_same_v<To, Half>) {
    return static_cast<Half>(to_half(sticky_float(static_cast<double>(value))));
  } else if constexpr (std::is_same_v<To, BFloat>) {
    return static_cast<BFloat>(to_bfloat(sticky_float(static_cast<double>(value))));
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<Wide>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<Wide>(Limits::min())) return Limits::min();
    return value >= static_cast<Wide>(Limits::max()) ? Limits::max() : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

/// `Wide` holds every value of `from`. Three such types spare us a loop for each pair of types.
template <typename Wide>
void convert_through(DType from, const std::byte* in, DType to, std::byte* out, size_t count) {
  std::array<Wide, 512> wide;
  for (size_t start = 0; start < count; start += wide.size()) {
    const size_t length = std::min(wide.size(), count - start);
    visit_type(from, [&]<typename T>(T) {
      for (size_t i = 0; i < length; ++i)
        // NOLINTNEXTLINE(bugprone-signed-char-misuse): int8 is a number
        wide[i] = static_cast<Wide>(number(load<T>(in, start + i)));
    });
    visit_type(to, [&]<typename T>(T) {
      for (size_t i = 0; i < length; ++i) store(out, start + i, narrow<T>(wide[i]));
    });
  }
}

Kernels::Convert vectorized(DType from, DType to) {
  if (from == DType::Float32 && to == DType::Float16) return kernels().float_to_half;
  if (from == DType::Float32 && to == DType::BFloat16) return kernels().float_to_bfloat;
  if (from == DType::Float16 && to == DType::Float32) return kernels().half_to_float;
  if (from == DType::BFloat16 && to == DType::Float32) return kernels().bfloat_to_float;
  return nullptr;
}

}  // namespace

void convert(DType from, const std::byte* in, DType to, std::byte* out, size_t count) {
  if (count == 0) return;
  if (from == to) {
    std::memcpy(out, in, count * bits(from) / 8);
  } else if (const auto kernel = vectorized(from, to)) {
    kernel(in, out, count);
  } else if (is_float(from)) {
    convert_through<double>(from, in, to, out, count);
  } else if (from == DType::UInt64) {
    convert_through<uint64_t>(from, in, to, out, count);
  } else {
    convert_through<int64_t>(from, in, to, out, count);
  }
}

}  // namespace onnxsmith::tensor
