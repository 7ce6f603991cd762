// Proofs of inequalities, and the operations that rest on them.
#include <algorithm>
#include <numeric>
#include <utility>

#include "sym/polynomial.h"

namespace onnxsmith::sym {
namespace {

/// slope * atom + rest
struct Linear {
  Expr slope, rest;
};

Linear isolate(const Expr& expr, const Atom& atom) {
  Monomials slope;
  Monomials rest;
  int64_t constant_slope = 0;
  for (Monomial term : monomials(expr)) {
    const auto found =
        std::find_if(term.atoms.begin(), term.atoms.end(),
                     [&](const AtomPointer& own) { return compare(*own, atom) == 0; });
    if (found == term.atoms.end()) {
      rest.push_back(std::move(term));
    } else if (term.atoms.size() == 1) {
      constant_slope = term.coefficient;
    } else {
      term.atoms.erase(found);
      slope.push_back(std::move(term));
    }
  }
  return {Polynomial::make(std::move(slope), constant_slope),
          Polynomial::make(std::move(rest), Polynomial::offset(expr))};
}

/// Shows that an expression is not negative by putting bounds in the place of its atoms, in a
/// limited number of steps.
class Prover {
 public:
  bool not_negative(const Expr& expr) {
    if (expr.range().min >= 0) return true;
    const auto terms = monomials(expr);
    // The range of a single term is as sharp as it gets.
    if (expr.range().max < 0 || terms.size() < 2) return false;
    // Operations come last in each term, and symbols help only within products.
    for (auto term = terms.rbegin(); term != terms.rend(); ++term) {
      for (auto atom = term->atoms.rbegin(); atom != term->atoms.rend(); ++atom) {
        if ((*atom)->kind == Kind::Symbol && term->atoms.size() == 1) continue;
        if (--steps_ < 0) return false;
        if (not_negative(isolate(expr, **atom), **atom)) return true;
      }
    }
    return false;
  }

 private:
  bool not_negative(const Linear& line, const Atom& atom) {
    const auto holds_at = [&](const Expr& x) { return not_negative(line.slope * x + line.rest); };
    const bool rises = line.slope.range().min >= 0;
    const bool falls = line.slope.range().max <= 0;
    if (atom.kind == Kind::Symbol) {
      if (rises) return atom.range.min != kLowest && holds_at(atom.range.min);
      return falls && atom.range.max != kHighest && holds_at(atom.range.max);
    }
    if (atom.kind == Kind::FloorDiv) {
      const Expr& divisor = atom.right;
      if (divisor.range().min < 0 || (!rises && !falls)) return false;
      // x - k < k*floor(x/k) <= x, and an integer above -1 is not negative.
      const Expr bound = rises ? atom.left - divisor + 1 : atom.left;
      if (const auto slope = exact_div(line.slope, divisor)) {
        return not_negative(*slope * bound + line.rest);
      }
      return divisor.range().min > 0 &&
             not_negative(line.slope * bound + divisor * (line.rest + 1) - 1);
    }
    if ((atom.kind == Kind::Max && rises) || (atom.kind == Kind::Min && falls)) {
      return holds_at(atom.left) || holds_at(atom.right);
    }
    return holds_at(atom.left) && holds_at(atom.right);
  }

  int steps_ = 16;
};

bool not_negative(const Expr& expr) { return Prover().not_negative(expr); }

bool at_most(const Expr& a, const Expr& b) {
  return a.range().max <= b.range().min || not_negative(b - a);
}

/// The operands of nested operations of one kind.
void flatten(Kind kind, const Expr& expr, std::vector<Expr>& operands) {
  const Expr shift = kind == Kind::Broadcast ? 0 : Polynomial::offset(expr);
  const Expr shifted = monomials(expr).size() == 1 ? expr - shift : expr;
  const Atom* atom = as_atom(shifted);
  if (atom == nullptr || atom->kind != kind) {
    operands.push_back(expr);
    return;
  }
  flatten(kind, atom->left + shift, operands);
  flatten(kind, atom->right + shift, operands);
}

/// Whether the operation gives `a`, whatever the values of the symbols.
bool absorbs(Kind kind, const Expr& a, const Expr& b) {
  if (a == b) return true;
  if (kind == Kind::Min) return at_most(a, b);
  if (kind == Kind::Max) return at_most(b, a);
  if (b == 1 || known_unequal(a, 1)) return true;
  // `b` counts only where `a` is 1, as in broadcast(n, min(n, 512)).
  if (a.as_symbol() == nullptr || b.as_symbol() != nullptr) return false;
  const Binding one = {a, 1};
  return substitute(b, {&one, 1}) == 1;
}

/// For an operation that is commutative, associative and idempotent.
Expr select(Kind kind, const Expr& a, const Expr& b) {
  std::vector<Expr> operands;
  flatten(kind, a, operands);
  flatten(kind, b, operands);
  std::sort(operands.begin(), operands.end(),
            [](const Expr& x, const Expr& y) { return compare(x, y) < 0; });
  std::vector<Expr> kept;
  for (const Expr& operand : operands) {
    const auto absorbs_it = [&](const Expr& other) { return absorbs(kind, other, operand); };
    if (std::any_of(kept.begin(), kept.end(), absorbs_it)) continue;
    std::erase_if(kept, [&](const Expr& other) { return absorbs(kind, operand, other); });
    kept.push_back(operand);
  }
  // The constant, which sorts first, reads better last.
  if (kept[0].is_constant()) std::rotate(kept.begin(), kept.begin() + 1, kept.end());
  Expr result = kept[0];
  for (size_t i = 1; i < kept.size(); ++i) result = make_atom(kind, result, kept[i]);
  return narrowed(result, operation_range(kind, a.range(), b.range()));
}

}  // namespace

Expr min(const Expr& a, const Expr& b) {
  if (a == b || a.range().max <= b.range().min) return a;
  return b.range().max <= a.range().min ? b : select(Kind::Min, a, b);
}

Expr max(const Expr& a, const Expr& b) {
  if (a == b || b.range().max <= a.range().min) return a;
  return a.range().max <= b.range().min ? b : select(Kind::Max, a, b);
}

Expr broadcast(const Expr& a, const Expr& b) {
  if (a == 1) return b;
  if (a == b || b == 1 || a.is_constant()) return a;
  return b.is_constant() ? b : select(Kind::Broadcast, a, b);
}

std::optional<bool> decide_less(const Expr& a, const Expr& b) {
  if (a.range().max < b.range().min) return true;
  if (a == b || b.range().max <= a.range().min) return false;
  const Expr excess = a - b;
  if (not_negative(excess)) return false;
  if (not_negative(-1 - excess)) return true;
  return std::nullopt;
}

std::optional<bool> decide_equal(const Expr& a, const Expr& b) {
  if (a == b) return true;
  if (a.range().max < b.range().min || b.range().max < a.range().min) return false;
  const Expr excess = a - b;
  int64_t stride = 0;
  for (const Monomial& term : monomials(excess)) stride = std::gcd(stride, term.coefficient);
  // 2*n is never 1.
  if (stride > 1 && Polynomial::offset(excess) % stride != 0) return false;
  if (not_negative(excess - 1) || not_negative(-1 - excess)) return false;
  if (not_negative(excess) && not_negative(-excess)) return true;
  return std::nullopt;
}

}  // namespace onnxsmith::sym
