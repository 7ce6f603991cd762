#include <algorithm>
#include <numeric>
#include <utility>

#include "sym/polynomial.h"

namespace onnxsmith::sym {
namespace {

/// The terms, with the constant as one of them.
Monomials all_terms(const Expr& expr) {
  Monomials terms(monomials(expr).begin(), monomials(expr).end());
  if (Polynomial::offset(expr) != 0) terms.push_back({.coefficient = Polynomial::offset(expr)});
  return terms;
}

Expr to_expr(Monomial term) {
  return term.atoms.empty() ? Expr(term.coefficient) : Polynomial::make({std::move(term)}, 0);
}

bool remove_atom(std::vector<AtomPointer>& atoms, const Atom& atom) {
  const auto found = std::find_if(atoms.begin(), atoms.end(),
                                  [&](const AtomPointer& own) { return compare(*own, atom) == 0; });
  if (found == atoms.end()) return false;
  atoms.erase(found);
  return true;
}

std::optional<Monomial> divide(Monomial a, const Monomial& b) {
  if (a.coefficient == kLowest || a.coefficient % b.coefficient != 0) return std::nullopt;
  a.coefficient /= b.coefficient;
  for (const AtomPointer& atom : b.atoms) {
    if (!remove_atom(a.atoms, *atom)) return std::nullopt;
  }
  return a;
}

/// The largest monomial that divides every term of both.
Expr common_factor(const Expr& a, const Expr& b) {
  Monomial common = {.atoms = monomials(b)[0].atoms};
  for (const Expr* expr : {&a, &b}) {
    for (Monomial& term : all_terms(*expr)) {
      common.coefficient = std::gcd(common.coefficient, term.coefficient);
      std::erase_if(common.atoms,
                    [&](const AtomPointer& atom) { return !remove_atom(term.atoms, *atom); });
    }
  }
  return to_expr(std::move(common));
}

/// `divisor` is positive.
int64_t floor_quotient(int64_t a, int64_t divisor) {
  return a / divisor - (a % divisor < 0 ? 1 : 0);
}

/// floor((floor(x/j) + y)/k) = floor((x + j*y)/(j*k))
std::optional<Expr> merge_nested(const Expr& a, int64_t divisor) {
  for (const Monomial& term : monomials(a)) {
    if (term.coefficient != 1 || term.atoms.size() != 1) continue;
    const Atom& inner = *term.atoms[0];
    if (inner.kind != Kind::FloorDiv) continue;
    const Expr combined = inner.right * divisor;
    if (!combined.is_constant()) continue;
    return floor_div(inner.left + inner.right * (a - to_expr(term)), combined);
  }
  return std::nullopt;
}

/// What remains under the division has no term that divides out, a positive first coefficient, no
/// factor in common with the divisor, and a constant below that.
Expr divide_by_positive(const Expr& a, int64_t divisor) {
  const int64_t offset = Polynomial::offset(a);
  const int64_t remainder = offset % divisor + (offset % divisor < 0 ? divisor : 0);
  Monomials whole;
  Monomials rest;
  int64_t common = divisor;
  for (Monomial term : monomials(a)) {
    common = std::gcd(common, term.coefficient);
    const bool divides = term.coefficient % divisor == 0;
    if (divides) term.coefficient /= divisor;
    (divides ? whole : rest).push_back(std::move(term));
  }
  Expr outside = Polynomial::make(std::move(whole), floor_quotient(offset, divisor));
  if (rest.empty()) return outside;

  const int64_t sign = rest[0].coefficient < 0 ? -1 : 1;
  for (Monomial& term : rest) term.coefficient /= sign * common;
  divisor /= common;
  // floor(-x/k) = -floor((x + k - 1)/k)
  const int64_t constant = sign > 0 ? remainder / common : divisor - 1 - remainder / common;
  const Expr inside = Polynomial::make(std::move(rest), constant);
  const std::optional<Expr> merged = merge_nested(inside, divisor);
  return outside + sign * (merged ? *merged : make_atom(Kind::FloorDiv, inside, divisor));
}

Expr divide_by_symbolic(const Expr& a, const Expr& b) {
  if (const auto exact = exact_div(a, b)) return *exact;
  if (a.range().min >= 0 && known_less(a, b)) return 0;
  const Expr common = common_factor(a, b);
  if (common != 1) {
    const auto left = exact_div(a, common);
    const auto right = exact_div(b, common);
    if (left && right) return floor_div(*left, *right);
  }
  Expr whole = 0;
  if (all_terms(b).size() == 1) {
    for (const Monomial& term : monomials(a)) {
      if (auto part = divide(term, monomials(b)[0])) whole = whole + to_expr(std::move(*part));
    }
  }
  return whole + make_atom(Kind::FloorDiv, a - whole * b, b);
}

}  // namespace

Expr floor_div(const Expr& a, const Expr& b) {
  const int64_t divisor = Polynomial::offset(b);
  if (b.is_constant() && divisor == 1) return a;
  if (b.is_constant() && divisor > 0 && a.is_constant()) {
    return floor_quotient(Polynomial::offset(a), divisor);
  }
  if (b == 0 || divisor == kLowest) return Expr::unknown({});
  if (b.is_constant() && divisor < 0) return floor_div(-a, -divisor);
  if (!b.is_constant() && Polynomial::offset(a) == kLowest) return Expr::unknown({});
  return narrowed(b.is_constant() ? divide_by_positive(a, divisor) : divide_by_symbolic(a, b),
                  quotient(a.range(), b.range()));
}

Expr ceil_div(const Expr& a, const Expr& b) {
  if (b.is_constant() || b.range().min < 0) return -floor_div(-a, b);
  if (const auto exact = exact_div(a, b)) return *exact;
  return narrowed(floor_div(a - 1, b) + 1, {.min = a.range().min >= 0 ? 0 : kLowest});
}

Expr mod(const Expr& a, const Expr& b) {
  const Range divisor = b.range();
  return narrowed(a - b * floor_div(a, b),
                  {divisor.min >= 0 ? 0 : divisor.min + (divisor.min == kLowest ? 0 : 1),
                   divisor.max <= 0 ? 0 : divisor.max - (divisor.max == kHighest ? 0 : 1)});
}

std::optional<Expr> exact_div(const Expr& a, const Expr& b) {
  if (b == 0) return std::nullopt;
  if (b == 1) return a;
  if (a == b) return Expr(1);
  // Long division. Each step cancels the leading term, unless something overflowed.
  constexpr int kMaxSteps = 64;
  const Monomial leading = all_terms(b)[0];
  Expr result = 0;
  Expr rest = a;
  for (int step = 0; rest != 0; ++step) {
    auto part = divide(all_terms(rest)[0], leading);
    if (!part || step == kMaxSteps) return std::nullopt;
    const Expr term = to_expr(std::move(*part));
    result = result + term;
    rest = rest - term * b;
  }
  return b.range().min > 0 ? narrowed(result, quotient(a.range(), b.range())) : result;
}

}  // namespace onnxsmith::sym
