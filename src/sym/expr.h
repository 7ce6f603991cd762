// Symbolic integers: polynomials over symbols, floor divisions, minima, maxima and broadcasts.
// Expressions are kept in one canonical form, so `(n * 12) / 4 + 1 == 1 + 3 * n`.
#pragma once

#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace onnxsmith::sym {

/// Inclusive bounds. The limits of int64 stand for "unbounded".
struct Range {
  int64_t min = std::numeric_limits<int64_t>::min();
  int64_t max = std::numeric_limits<int64_t>::max();
};
inline constexpr Range kSizeRange = {.min = 0};

struct Symbol {
  /// The dimension's name in the file; empty for one that we made up.
  std::string name;
  Range range = kSizeRange;
  std::optional<int64_t> example;
  /// May be taken as non-zero where being wrong makes a run fail, never where it changes a result.
  bool presumed_positive = false;
  /// Set by `Expr::symbol`. Later symbols have larger ones.
  uint64_t id = 0;
};

struct Term;
struct Polynomial;

/// An immutable value that is cheap to copy. Constants allocate nothing. Arithmetic never throws on
/// overflow or on too large an expression: it gives a new anonymous symbol.
class Expr {
 public:
  Expr(int64_t constant = 0) : constant_(constant) {}  // NOLINT(google-explicit-constructor)

  /// A symbol that is distinct from all others, whatever its name.
  static Expr symbol(Symbol symbol);
  /// An anonymous symbol.
  static Expr unknown(Range range = kSizeRange) { return symbol({.range = range}); }

  std::optional<int64_t> constant() const {
    return polynomial_ ? std::nullopt : std::optional(constant_);
  }
  bool is_constant() const { return !polynomial_; }
  /// Not null if the expression is one bare symbol.
  const Symbol* as_symbol() const;
  /// Each symbol in it, once, as a bare expression.
  std::vector<Expr> symbols() const;
  /// The terms whose sum it is; the constant, if not 0, comes last.
  std::vector<Term> terms() const;

  Range range() const;
  /// The value at the symbols' examples, if all have one.
  std::optional<int64_t> example() const;
  /// Positive by its range, or by `Symbol::presumed_positive`.
  bool presumed_positive() const;

  size_t hash() const;
  /// True only if equal for all values of the symbols. False proves nothing: see `decide_equal`.
  friend bool operator==(const Expr& a, const Expr& b);

 private:
  friend struct Polynomial;
  int64_t constant_ = 0;
  std::shared_ptr<const Polynomial> polynomial_;
};

/// What a term multiplies.
struct Factor {
  enum class Kind : uint8_t { Symbol, FloorDiv, Min, Max, Broadcast };
  Kind kind = Kind::Symbol;
  /// The operands. For `Symbol`, `left` is the bare symbol.
  Expr left, right;
};

/// coefficient * factors[0] * factors[1] * ...
struct Term {
  int64_t coefficient = 0;
  std::vector<Factor> factors;
};

Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr operator*(const Expr& a, const Expr& b);
/// Rounds down, as Python does. Division by a constant 0 gives an anonymous symbol.
Expr floor_div(const Expr& a, const Expr& b);
Expr ceil_div(const Expr& a, const Expr& b);
/// Takes the divisor's sign, as Python does.
Expr mod(const Expr& a, const Expr& b);
Expr min(const Expr& a, const Expr& b);
Expr max(const Expr& a, const Expr& b);
/// The size to which two sizes broadcast: `b` if `a` is 1, else `a`.
Expr broadcast(const Expr& a, const Expr& b);
/// The quotient, if `b` divides `a` as a polynomial.
std::optional<Expr> exact_div(const Expr& a, const Expr& b);
Expr product(std::span<const Expr> factors);

/// The answer if it is the same for all values of the symbols.
std::optional<bool> decide_equal(const Expr& a, const Expr& b);
std::optional<bool> decide_less(const Expr& a, const Expr& b);
inline bool known_less(const Expr& a, const Expr& b) { return decide_less(a, b) == true; }
inline bool known_at_most(const Expr& a, const Expr& b) { return decide_less(b, a) == false; }
inline bool known_unequal(const Expr& a, const Expr& b) { return decide_equal(a, b) == false; }

struct Binding {
  Expr symbol;
  Expr value;
};
Expr substitute(const Expr& expr, std::span<const Binding> bindings);

/// All as numbers, if all are constant.
std::optional<std::vector<int64_t>> constants(std::span<const Expr> exprs);

/// "2*batch + 1". An anonymous symbol prints as "?".
std::string to_string(const Expr& expr);
/// "[batch, 3]"
std::string to_string(std::span<const Expr> exprs);

/// The id that the next symbol will exceed, to tell later which symbols are new.
uint64_t newest_symbol_id();

}  // namespace onnxsmith::sym
