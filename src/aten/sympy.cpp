#include "aten/sympy.h"

#include <cctype>
#include <charconv>
#include <optional>
#include <vector>

#include "base/error.h"

namespace onnxsmith::aten {
namespace {

using sym::Expr;

constexpr int kDeepestNesting = 200;
constexpr int64_t kHighestPower = 16;

/// sympy writes ceil(n / 2) with a fraction inside. The denominator is positive.
struct Fraction {
  Expr numerator;
  Expr denominator = 1;
};

class Parser {
 public:
  Parser(std::string_view text, SymbolTable& symbols)
      : whole_(text), rest_(text), symbols_(symbols) {}

  Expr parse() {
    const Fraction result = expression(0);
    if (!trim(rest_).empty()) malformed();
    return integer(result);
  }

 private:
  [[noreturn]] void malformed() const { fail("the size {} is malformed", quote(whole_)); }

  Expr integer(const Fraction& x) const {
    if (const auto quotient = sym::exact_div(x.numerator, x.denominator)) return *quotient;
    unsupported("the size {} is not an integer expression", quote(whole_));
  }

  bool take(char wanted) {
    rest_ = trim(rest_);
    if (!rest_.starts_with(wanted)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  std::string_view word() {
    rest_ = trim(rest_);
    size_t length = rest_.starts_with('-') ? 1 : 0;
    while (length < rest_.size() &&
           (std::isalnum(static_cast<unsigned char>(rest_[length])) != 0 || rest_[length] == '_')) {
      ++length;
    }
    if (length == 0) malformed();
    const std::string_view found = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return found;
  }

  std::string_view up_to(char end) {
    const size_t length = rest_.find(end);
    if (length == rest_.npos) malformed();
    const std::string_view found = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return found;
  }

  Expr symbol(std::string_view name) {
    auto found = symbols_.find(name);
    if (found == symbols_.end()) {
      found = symbols_.emplace(name, Expr::symbol({.name = std::string(name)})).first;
    }
    return found->second;
  }

  Fraction expression(int depth) {
    if (depth > kDeepestNesting) malformed();
    const std::string_view head = word();
    if (head[0] == '-' || std::isdigit(static_cast<unsigned char>(head[0])) != 0) {
      int64_t number = 0;
      const auto [end, error] = std::from_chars(head.data(), head.data() + head.size(), number);
      if (error != std::errc() || end != head.data() + head.size()) malformed();
      return {number};
    }
    if (!take('(')) return {symbol(head)};
    if (head == "Symbol") {
      if (!take('\'')) malformed();
      const Expr found = symbol(up_to('\''));
      up_to(')');
      return {found};
    }
    std::vector<Fraction> operands;
    do {
      operands.push_back(expression(depth + 1));
    } while (take(','));
    if (!take(')')) malformed();
    if (const auto result = apply(head, operands)) return *result;
    unsupported("the size {} uses {}, which has no integer form", quote(whole_), quote(head));
  }

  std::optional<Fraction> apply(std::string_view function,
                                const std::vector<Fraction>& operands) const {
    if (operands.size() == 1) return unary(function, operands[0]);
    if (function == "ModularIndexing" && operands.size() == 3) {
      const Expr quotient = sym::floor_div(integer(operands[0]), integer(operands[1]));
      return Fraction{sym::mod(quotient, integer(operands[2]))};
    }
    std::optional<Fraction> result = operands[0];
    for (size_t i = 1; result && i < operands.size(); ++i) {
      result = binary(function, *result, operands[i]);
    }
    return result;
  }

  static std::optional<Fraction> unary(std::string_view function, const Fraction& x) {
    if (function == "Integer" || function == "Identity" || function == "ToFloat") return x;
    const bool truncates = function == "TruncToInt" && x.numerator.range().min >= 0;
    if (truncates || function == "floor" || function == "FloorToInt") {
      return Fraction{sym::floor_div(x.numerator, x.denominator)};
    }
    if (function == "ceiling" || function == "CeilToInt") {
      return Fraction{sym::ceil_div(x.numerator, x.denominator)};
    }
    if (function == "Abs") return Fraction{sym::max(x.numerator, -x.numerator), x.denominator};
    return std::nullopt;
  }

  std::optional<Fraction> binary(std::string_view function, const Fraction& x,
                                 const Fraction& y) const {
    const Expr denominator = x.denominator * y.denominator;
    if (function == "Add") {
      return Fraction{x.numerator * y.denominator + y.numerator * x.denominator, denominator};
    }
    if (function == "Mul") return Fraction{x.numerator * y.numerator, denominator};

    const Expr left = integer(x);
    const Expr right = integer(y);
    if ((function == "Rational" || function == "IntTrueDiv") && right.range().min >= 0) {
      return Fraction{left, right};
    }
    if (function == "FloorDiv" || function == "CleanDiv") return Fraction{floor_div(left, right)};
    if (function == "CeilDiv") return Fraction{sym::ceil_div(left, right)};
    if (function == "Mod" || function == "PythonMod") return Fraction{sym::mod(left, right)};
    if (function == "Max") return Fraction{sym::max(left, right)};
    if (function == "Min") return Fraction{sym::min(left, right)};
    const int64_t power = right.constant().value_or(-1);
    if ((function == "Pow" || function == "PowByNatural") && power >= 0 && power <= kHighestPower) {
      return Fraction{sym::product(std::vector<Expr>(power, left))};
    }
    return std::nullopt;
  }

  std::string_view whole_, rest_;
  SymbolTable& symbols_;
};

}  // namespace

Expr parse_sympy(std::string_view text, SymbolTable& symbols) {
  return Parser(text, symbols).parse();
}

}  // namespace onnxsmith::aten
