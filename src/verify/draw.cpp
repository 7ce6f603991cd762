#include "verify/draw.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <random>

#include "base/error.h"
#include "tensor/recipes.h"

namespace onnxsmith::verify {
namespace {

using Kind = Role::Kind;

constexpr std::array kFloatScales = {1.0, 0.1, 10.0};
/// A float input of at most this size that steers sizes is a setting, such as a speed.
constexpr int64_t kLargestSetting = 8;

/// The standard library's distributions differ between versions; its engines do not.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  /// In (0, 1].
  double unit() { return static_cast<double>((engine_() >> 11U) + 1) * 0x1p-53; }
  double normal() {
    const double radius = std::sqrt(-2 * std::log(unit()));
    return radius * std::cos(2 * std::numbers::pi * unit());
  }
  /// Inclusive.
  int64_t between(int64_t low, int64_t high) {
    return high <= low
               ? low
               : low + static_cast<int64_t>(engine_() % static_cast<uint64_t>(high - low + 1));
  }

 private:
  std::mt19937_64 engine_;
};

class Drawer {
 public:
  Drawer(DType dtype, const Ints& dims, const Role& role, const Sizes& sizes, const Draw& draw)
      : dtype_(dtype),
        dims_(dims),
        count_(element_count(dims)),
        role_(role),
        sizes_(sizes),
        draw_(draw),
        random_(draw.seed) {}

  Tensor run() {
    if (dtype_ == DType::String) return strings();
    if (!is_arithmetic(dtype_)) return bit_patterns();
    if (is_float(dtype_) && role_.kind <= Kind::Steering) return floats();
    return Tensor::from_ints(dtype_, dims_, integers());
  }

 private:
  bool varied() const { return draw_.style == Style::Varied; }

  Tensor strings() {
    constexpr std::array kWords = {"one", "Two", "three four", "a", "b", "\xC3\xA9t\xC3\xA9", ""};
    std::vector<std::string> words(count_);
    for (std::string& word : words) {
      word = varied() ? kWords.at(random_.between(0, kWords.size() - 1))
                      : std::to_string(random_.between(0, 9));
    }
    return Tensor::strings(dims_, std::move(words));
  }

  Tensor bit_patterns() {
    if (bits(dtype_) == 0 || is_complex(dtype_))
      fail("no values are made up for the type {}", name(dtype_));
    std::string bytes((count_ * bits(dtype_) + 7) / 8, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random_.between(0, varied() ? 0xFF : 0x3F));
    return Tensor::view(dtype_, dims_, Buffer::own(std::move(bytes)));
  }

  Tensor floats() {
    const bool steers = role_.kind == Kind::Steering;
    const bool is_setting = steers && count_ <= kLargestSetting;
    const double scale =
        std::min(kFloatScales.at(draw_.round % kFloatScales.size()), steers ? 1.0 : HUGE_VAL);
    std::vector<double> values(count_);
    for (double& value : values) {
      if (is_setting) {
        value = varied() ? 1 + random_.unit() / 2 : 1;
      } else {
        value = varied() ? scale * random_.normal() : random_.unit();
      }
    }
    return Tensor::from_doubles(dtype_, dims_, values);
  }

  Ints uniform(int64_t low, int64_t high) {
    low = static_cast<int64_t>(std::max<double>(low, lowest(dtype_)));
    high = static_cast<int64_t>(
        std::min({static_cast<double>(high), highest(dtype_), 1 / epsilon(dtype_), 1e15}));
    Ints values(count_);
    for (int64_t& value : values) value = random_.between(low, high);
    for (const int64_t marked : role_.marked) {
      const bool valid = role_.kind == Kind::Data || (marked >= low && marked <= high);
      if (!valid || count_ == 0) continue;
      // Late in the tensor, as padding is. A lone element takes it in one round only.
      if (count_ > 1 || draw_.round == 0) values[random_.between(count_ / 2, count_ - 1)] = marked;
    }
    return values;
  }

  /// Each row starts with 1 and ends with 0, so that none is wholly masked, whichever means "keep".
  Ints mask() {
    const int64_t width = dims_.empty() ? 1 : dims_.back();
    if (count_ == 1) return {draw_.round % 2 == 0 ? 1 : 0};
    Ints values(count_, 1);
    for (int64_t start = 0; width > 1 && start < count_; start += width) {
      const int64_t kept = random_.between(1, width - 1);
      for (int64_t i = 1; i < width; ++i) {
        values[start + i] = draw_.round == 0 || i == width - 1 ? static_cast<int64_t>(i < kept)
                                                               : random_.between(0, 1);
      }
    }
    return values;
  }

  /// The least limit that is known at these sizes.
  std::optional<int64_t> limit() const {
    std::optional<int64_t> least;
    for (const sym::Expr& expr : role_.limits) {
      if (const auto size = evaluate(expr, sizes_)) least = std::min(least.value_or(*size), *size);
    }
    return least;
  }

  Ints lengths() {
    // Where the positions are counted up to the greatest length, that is the longest dynamic axis.
    int64_t longest = 1;
    for (const sym::Binding& size : sizes_)
      longest = std::max(longest, size.value.constant().value_or(1));
    longest = limit().value_or(longest);
    Ints values = varied() ? uniform(1, longest) : Ints(count_, longest);
    if (count_ > 1) values[0] = longest;
    return values;
  }

  Ints integers() {
    constexpr int64_t kSpread = 9;
    if (role_.kind == Kind::Exact && std::ssize(role_.elements) == count_) {
      Ints values;
      for (const sym::Expr& element : role_.elements)
        values.push_back(evaluate(element, sizes_).value_or(1));
      return values;
    }
    if (role_.kind == Kind::Length) return lengths();
    if (role_.kind == Kind::Index) return uniform(0, varied() ? limit().value_or(2) - 1 : 0);
    if (!varied()) {
      const bool stays_one = role_.kind == Kind::Mask || role_.kind == Kind::Positive;
      return Ints(count_, draw_.style == Style::Tame || stays_one ? 1 : 0);
    }
    if (role_.kind == Kind::Mask || dtype_ == DType::Bool) return mask();
    if (role_.kind == Kind::Positive) return uniform(2, 4);
    if (role_.kind == Kind::Steering) return uniform(0, 2);
    return bits(dtype_) == 8 ? uniform(INT8_MIN, UINT8_MAX)
                             : uniform(draw_.round == 1 ? 0 : -kSpread, kSpread);
  }

  DType dtype_;
  const Ints& dims_;
  int64_t count_;
  const Role& role_;
  const Sizes& sizes_;
  const Draw& draw_;
  Random random_;
};

}  // namespace

Tensor draw_input(DType dtype, const Ints& dims, const Role& role, const Sizes& sizes,
                  const Draw& draw) {
  return Drawer(dtype, dims, role, sizes, draw).run();
}

Tensor draw_override(const Tensor& weight, uint64_t seed) {
  const double amount = 0.1 + Random(seed).unit() / 4;
  const bool is_zero = weight.uniform_value() == 0.0;
  const std::array operand = {is_zero ? amount : 1 - amount};
  const Tensor scalar = Tensor::from_doubles(weight.dtype(), {}, operand);
  return is_zero ? tensor::add(weight, scalar) : tensor::multiply(weight, scalar);
}

}  // namespace onnxsmith::verify
