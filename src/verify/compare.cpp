#include "verify/compare.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "base/error.h"
#include "tensor/recipes.h"
#include "tensor/statistics.h"
#include "verify/limits.h"

namespace onnxsmith::verify {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Values from kHuge on have their own scale if they are kGap times larger than all below them.
constexpr double kHuge = 4096;
constexpr double kGap = 256;

/// " at [1, 2]"
std::string place(const Ints& dims, int64_t index) {
  if (dims.empty()) return "";
  Ints coordinates(dims.size());
  for (size_t axis = dims.size(); axis-- > 0; index /= dims[axis])
    coordinates[axis] = index % dims[axis];
  return " at " + to_string(coordinates);
}

Comparison differs(std::string difference, double error = kInfinity) {
  return {.matches = false, .max_error = error, .difference = std::move(difference)};
}

/// The elements whose expected values have one binary exponent, or a run of such.
struct Band {
  double scale = 0;
  double error = 0;
  /// Where the error is largest.
  int64_t index = 0;
  double expected = 0, actual = 0;

  void add(const Band& other) {
    const double larger = std::max(scale, other.scale);
    if (other.error > error) *this = other;
    scale = larger;
  }
};

struct Survey {
  /// By exponent, rising.
  std::vector<Band> bands;
  int64_t finite = 0;
  /// The first place where NaN or infinity does not meet its like.
  std::optional<Band> stray;
};

template <typename Float, typename Bits>
Survey survey(const Tensor& expected, const Tensor& actual) {
  constexpr int kFractionBits = std::numeric_limits<Float>::digits - 1;
  constexpr Bits kNotFinite = 2 * std::numeric_limits<Float>::max_exponent - 1;
  constexpr int64_t kBlock = 8192;
  const Tensor left = tensor::cast(expected, kDTypeOf<Float>);
  const Tensor right = tensor::cast(actual, kDTypeOf<Float>);

  Survey result{.bands = std::vector<Band>(kNotFinite), .finite = left.size()};
  std::vector<Float> block(2 * std::min(kBlock, left.size()));
  Band* const bands = result.bands.data();
  for (int64_t start = 0; start < left.size(); start += kBlock) {
    const int64_t count = std::min(kBlock, left.size() - start);
    Float* const wanted = block.data();
    Float* const got = wanted + count;
    left.read(start * sizeof(Float), std::as_writable_bytes(std::span(wanted, count)));
    right.read(start * sizeof(Float), std::as_writable_bytes(std::span(got, count)));
    for (int64_t i = 0; i < count; ++i) {
      const double e = wanted[i];
      const double a = got[i];
      const double error = std::fabs(a - e);
      if (!(error < kInfinity)) {
        --result.finite;
        if (e == a || (std::isnan(e) && std::isnan(a))) continue;
        result.stray = {.index = start + i, .expected = e, .actual = a};
        return result;
      }
      Band& band = bands[std::bit_cast<Bits>(wanted[i]) >> kFractionBits & kNotFinite];
      if (std::fabs(e) > band.scale) band.scale = std::fabs(e);
      if (error > band.error) band = {band.scale, error, start + i, e, a};
    }
  }
  return result;
}

/// Joins bands into groups that share a scale.
std::vector<Band> group(const std::vector<Band>& bands) {
  std::vector<Band> groups(1);
  for (const Band& band : bands) {
    if (band.scale >= kHuge && band.scale >= kGap * groups.back().scale) {
      // Next to huge values, the rest may well be zeros and noise.
      groups.back().scale = std::max(groups.back().scale, 1.0);
      groups.emplace_back();
    }
    groups.back().add(band);
  }
  return groups;
}

Comparison compare_floats(const NamedTensor& expected, const Tensor& actual,
                          const Tolerance& tolerance) {
  const DType dtype = actual.dtype();
  const Limits limits = default_limits(tolerance, dtype);
  const double rtol = tolerance.rtol.value_or(limits.rtol);
  if (dtype != DType::Float64) {
    // Most comparisons pass, with one scale for all elements. That needs no survey.
    const auto whole = tensor::difference(expected.tensor, actual);
    const double scale = whole.largest_expected;
    if (whole.is_finite() && scale < kHuge &&
        whole.largest_error <= tolerance.atol.value_or(0) + rtol * scale) {
      return {.max_error = whole.largest_error / (scale > 0 ? scale : 1),
              .compared = actual.size()};
    }
  }
  const Survey found = dtype == DType::Float64 ? survey<double, uint64_t>(expected.tensor, actual)
                                               : survey<float, uint32_t>(expected.tensor, actual);
  const auto tell = [&](const Band& band) {
    return formatted("{} is {:.7g}{}, but should be {:.7g}", quote(expected.name), band.actual,
                     place(actual.dims(), band.index), band.expected);
  };
  if (found.stray) return differs(tell(*found.stray));

  // A tolerance that the user states is all there is.
  const double noise = tolerance.atol || tolerance.rtol ? 0 : limits.noise;
  Comparison result{.compared = found.finite};
  for (const Band& band : group(found.bands)) {
    if (band.error == 0) continue;
    const double allowed = tolerance.atol.value_or(0) + rtol * band.scale;
    const double share = band.error / (band.scale > 0 ? band.scale : 1);
    if (band.error <= allowed) {
      result.add({.max_error = share});
    } else if (band.error <= noise) {
      result.compared = 0;
      result.doubt = tell(band) + ": too near zero to tell rounding from a fault";
    } else {
      result.add(differs(
          formatted("{}: off by {:.3g}, where {:.3g} is allowed", tell(band), band.error, allowed),
          share));
    }
  }
  return result;
}

template <typename T>
int64_t first_difference(const std::vector<T>& a, const std::vector<T>& b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

Comparison tell_unequal_integers(const NamedTensor& expected, const Tensor& actual) {
  const Ints wanted = expected.tensor.to_ints();
  const Ints got = actual.to_ints();
  double scale = 1;
  double error = 0;
  int64_t unequal = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    scale = std::max(scale, std::fabs(static_cast<double>(wanted[i])));
    if (wanted[i] == got[i]) continue;
    ++unequal;
    error = std::max(
        {error, 1.0, std::fabs(static_cast<double>(wanted[i]) - static_cast<double>(got[i]))});
  }
  if (unequal == 0) return {.compared = actual.size()};  // true has more than one byte pattern
  const int64_t index = first_difference(wanted, got);
  return differs(
      formatted("{} is {}{}, but should be {}: {} of {} elements differ", quote(expected.name),
                got[index], place(actual.dims(), index), wanted[index], unequal, actual.size()),
      error / scale);
}

/// A complex tensor as pairs of floats.
Tensor real_pairs(const Tensor& tensor) {
  Ints dims = tensor.dims();
  dims.push_back(2);
  return Tensor::view(tensor.dtype() == DType::Complex64 ? DType::Float32 : DType::Float64, dims,
                      tensor.bytes());
}

Comparison compare_tensors(const NamedTensor& expected, const Tensor& actual,
                           const Tolerance& tolerance) {
  const auto& [name, wanted] = expected;
  const DType dtype = wanted.dtype();
  if (dtype != actual.dtype() || wanted.dims() != actual.dims()) {
    return differs(
        formatted("{} is {}, but should be {}", quote(name), to_string(actual), to_string(wanted)));
  }
  if (is_complex(dtype))
    return compare_floats({name, real_pairs(wanted)}, real_pairs(actual), tolerance);
  if (is_float(dtype) && is_arithmetic(dtype)) return compare_floats(expected, actual, tolerance);
  if (wanted == actual) return {.compared = actual.size()};
  if (is_arithmetic(dtype)) return tell_unequal_integers(expected, actual);
  if (dtype != DType::String) return differs(formatted("the bits of {} differ", quote(name)));
  const int64_t index = first_difference(wanted.to_strings(), actual.to_strings());
  return differs(formatted("{} is {}{}, but should be {}", quote(name),
                           quote(actual.to_strings().at(index)), place(actual.dims(), index),
                           quote(wanted.to_strings().at(index))));
}

}  // namespace

void Comparison::add(const Comparison& other) {
  matches = matches && other.matches;
  max_error = std::max(max_error, other.max_error);
  compared += other.compared;
  for (const auto& [name, error] : other.errors) errors[name] = std::max(errors[name], error);
  if (difference.empty()) difference = other.difference;
  if (doubt.empty()) doubt = other.doubt;
}

void Comparison::excuse(int64_t elements) {
  if (matches) return;
  matches = true;
  compared = elements;
  difference.clear();
}

Comparison compare(const NamedTensor& expected, const Tensor& actual, const Tolerance& tolerance) {
  Comparison result = compare_tensors(expected, actual, tolerance);
  result.errors[expected.name] = result.max_error;
  return result;
}

Comparison compare_across_types(const NamedTensor& expected, const Tensor& actual,
                                Tolerance tolerance) {
  const DType left = expected.tensor.dtype();
  const DType right = actual.dtype();
  if (left == right || !is_arithmetic(left) || !is_arithmetic(right) ||
      is_float(left) != is_float(right)) {
    return compare(expected, actual, tolerance);
  }
  tolerance.precision = std::ranges::max({tolerance.precision, left, right}, {}, epsilon);
  const DType common = is_float(left) ? DType::Float64 : DType::Int64;
  return compare({expected.name, tensor::cast(expected.tensor, common)},
                 tensor::cast(actual, common), tolerance);
}

Comparison compare(std::span<const NamedTensor> expected, std::span<const NamedTensor> actual,
                   const Tolerance& tolerance) {
  if (expected.size() != actual.size()) {
    return differs(
        formatted("there are {} output tensors, but should be {}", actual.size(), expected.size()));
  }
  Comparison all;
  for (size_t i = 0; i < expected.size(); ++i)
    all.add(compare(expected[i], actual[i].tensor, tolerance));
  return all;
}

}  // namespace onnxsmith::verify
