// The canonical form, and the ring operations on it.
#include "sym/polynomial.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace onnxsmith::sym {
namespace {

/// Bounds the cost of every operation, and the depth of every recursion.
constexpr size_t kMaxWeight = 256;

size_t mix(size_t hash, uint64_t value) {
  const uint64_t mixed = (hash ^ value) * 0x9E3779B97F4A7C15ULL;
  return mixed ^ (mixed >> 29);
}

template <typename T>
int order(T a, T b) {
  return static_cast<int>(a > b) - static_cast<int>(a < b);
}

int compare_atoms(const Monomial& a, const Monomial& b) {
  if (a.atoms.size() != b.atoms.size()) return order(b.atoms.size(), a.atoms.size());
  for (size_t i = 0; i < a.atoms.size(); ++i) {
    if (const int result = compare(*a.atoms[i], *b.atoms[i])) return result;
  }
  return 0;
}

/// Sorts, and adds up like terms. False on overflow.
bool combine(Monomials& terms) {
  if (terms.size() > 1) {
    std::sort(terms.begin(), terms.end(),
              [](const Monomial& a, const Monomial& b) { return compare_atoms(a, b) < 0; });
    Monomial* first = terms.data();
    for (size_t i = 1; i < terms.size(); ++i) {
      if (compare_atoms(*first, terms[i]) != 0) {
        first = &terms[i];
        continue;
      }
      const int64_t addend = std::exchange(terms[i].coefficient, 0);
      if (__builtin_add_overflow(first->coefficient, addend, &first->coefficient)) return false;
    }
  }
  std::erase_if(terms, [](const Monomial& term) { return term.coefficient == 0; });
  return true;
}

bool append_scaled(Monomials& terms, const Expr& expr, int64_t factor) {
  if (factor == 0) return true;
  for (const Monomial& term : monomials(expr)) {
    int64_t& coefficient = terms.emplace_back(term).coefficient;
    if (__builtin_mul_overflow(coefficient, factor, &coefficient)) return false;
  }
  return true;
}

/// a + sign * b
Expr add(const Expr& a, const Expr& b, int64_t sign) {
  int64_t constant = 0;
  const int64_t x = Polynomial::offset(a);
  const int64_t y = Polynomial::offset(b);
  if (sign > 0 ? __builtin_add_overflow(x, y, &constant)
               : __builtin_sub_overflow(x, y, &constant)) {
    return Expr::unknown({});
  }
  if (a.is_constant() && b.is_constant()) return constant;
  if (b.is_constant() && y == 0) return a;
  Monomials terms;
  terms.reserve(monomials(a).size() + monomials(b).size());
  if (!append_scaled(terms, a, 1) || !append_scaled(terms, b, sign)) return Expr::unknown({});
  const Range addend = sign > 0 ? b.range() : product(b.range(), {-1, -1});
  return Polynomial::make(std::move(terms), constant, sum(a.range(), addend));
}

bool is_one_value(Range range) {
  return range.min == range.max && range.min != kLowest && range.max != kHighest;
}

size_t weight(const Expr& expr) { return expr.is_constant() ? 0 : Polynomial::of(expr)->weight; }

}  // namespace

Expr Polynomial::make(Monomials monomials, int64_t constant, Range known) {
  if (!combine(monomials)) return Expr::unknown(known);
  if (monomials.empty()) return constant;
  Polynomial polynomial = {.range = {constant, constant}};
  for (const Monomial& term : monomials) {
    // Every coefficient can be negated.
    if (term.coefficient == kLowest) return Expr::unknown(known);
    Range range = term.atoms[0]->range;
    for (size_t i = 0; i < term.atoms.size(); ++i) {
      const Atom& atom = *term.atoms[i];
      if (i > 0) range = product(range, atom.range);
      polynomial.hash = mix(polynomial.hash, atom.hash);
      polynomial.weight += atom.weight;
    }
    if (term.coefficient != 1) range = product(range, {term.coefficient, term.coefficient});
    polynomial.range = sum(polynomial.range, range);
    polynomial.hash = mix(polynomial.hash, term.coefficient);
  }
  polynomial.range = intersection(polynomial.range, known);
  if (is_one_value(polynomial.range)) return polynomial.range.min;
  if (polynomial.weight > kMaxWeight) return Expr::unknown(polynomial.range);
  polynomial.monomials = std::move(monomials);
  Expr expr = constant;
  expr.polynomial_ = std::make_shared<const Polynomial>(std::move(polynomial));
  return expr;
}

Expr narrowed(const Expr& expr, Range range) {
  if (expr.is_constant() || contains(range, expr.range())) return expr;
  return Polynomial::make(Polynomial::of(expr)->monomials, Polynomial::offset(expr),
                          intersection(expr.range(), range));
}

std::span<const Monomial> monomials(const Expr& expr) {
  if (expr.is_constant()) return {};
  return Polynomial::of(expr)->monomials;
}

const Atom* as_atom(const Expr& expr) {
  const auto terms = monomials(expr);
  if (terms.size() != 1 || Polynomial::offset(expr) != 0) return nullptr;
  return terms[0].coefficient == 1 && terms[0].atoms.size() == 1 ? terms[0].atoms[0].get()
                                                                 : nullptr;
}

Expr from_atom(const AtomPointer& atom) { return Polynomial::make({{1, {atom}}}, 0); }

Range operation_range(Kind kind, Range left, Range right) {
  if (kind == Kind::FloorDiv) return quotient(left, right);
  if (kind == Kind::Min) return {std::min(left.min, right.min), std::min(left.max, right.max)};
  if (kind == Kind::Max) return {std::max(left.min, right.min), std::max(left.max, right.max)};
  return hull(left, right);
}

Expr make_atom(Kind kind, const Expr& left, const Expr& right) {
  return from_atom(std::make_shared<const Atom>(
      Atom{.kind = kind,
           .left = left,
           .right = right,
           .range = operation_range(kind, left.range(), right.range()),
           .hash = mix(mix(static_cast<size_t>(kind), left.hash()), right.hash()),
           .weight = 1 + weight(left) + weight(right)}));
}

int compare(const Atom& a, const Atom& b) {
  if (&a == &b) return 0;
  if (a.kind != b.kind) return order(a.kind, b.kind);
  if (a.kind == Kind::Symbol) return order(a.symbol.id, b.symbol.id);
  const int result = compare(a.left, b.left);
  return result != 0 ? result : compare(a.right, b.right);
}

int compare(const Expr& a, const Expr& b) {
  if (Polynomial::of(a) != Polynomial::of(b)) {
    if (weight(a) != weight(b)) return order(weight(a), weight(b));
    const auto x = monomials(a);
    const auto y = monomials(b);
    if (x.size() != y.size()) return order(x.size(), y.size());
    for (size_t i = 0; i < x.size(); ++i) {
      if (const int result = compare_atoms(x[i], y[i])) return result;
      if (const int result = order(x[i].coefficient, y[i].coefficient)) return result;
    }
  }
  return order(Polynomial::offset(a), Polynomial::offset(b));
}

size_t Expr::hash() const { return mix(polynomial_ ? polynomial_->hash : 1, constant_); }

Range Expr::range() const { return polynomial_ ? polynomial_->range : Range{constant_, constant_}; }

bool operator==(const Expr& a, const Expr& b) {
  if (a.constant_ != b.constant_) return false;
  if (a.polynomial_ == b.polynomial_) return true;
  return a.hash() == b.hash() && compare(a, b) == 0;
}

Expr operator+(const Expr& a, const Expr& b) {
  return a.is_constant() ? add(b, a, 1) : add(a, b, 1);
}
Expr operator-(const Expr& a, const Expr& b) { return add(a, b, -1); }
Expr operator-(const Expr& a) { return add(0, a, -1); }

Expr operator*(const Expr& a, const Expr& b) {
  const int64_t x = Polynomial::offset(a);
  const int64_t y = Polynomial::offset(b);
  int64_t constant = 0;
  if (__builtin_mul_overflow(x, y, &constant)) return Expr::unknown({});
  if (a.is_constant() && b.is_constant()) return constant;
  if (a.is_constant() && x == 1) return b;
  if (b.is_constant() && y == 1) return a;

  const Range known = product(a.range(), b.range());
  if (monomials(a).size() * monomials(b).size() > kMaxWeight) return Expr::unknown(known);
  Monomials terms;
  if (!append_scaled(terms, a, y) || !append_scaled(terms, b, x)) return Expr::unknown(known);
  for (const Monomial& left : monomials(a)) {
    for (const Monomial& right : monomials(b)) {
      Monomial& term = terms.emplace_back();
      if (__builtin_mul_overflow(left.coefficient, right.coefficient, &term.coefficient)) {
        return Expr::unknown(known);
      }
      std::merge(left.atoms.begin(), left.atoms.end(), right.atoms.begin(), right.atoms.end(),
                 std::back_inserter(term.atoms),
                 [](const AtomPointer& p, const AtomPointer& q) { return compare(*p, *q) < 0; });
    }
  }
  return Polynomial::make(std::move(terms), constant, known);
}

Expr product(std::span<const Expr> factors) {
  Expr result = 1;
  for (const Expr& factor : factors) result = result * factor;
  return result;
}

}  // namespace onnxsmith::sym
