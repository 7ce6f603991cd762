// Symbols, and the ways to take an expression apart, evaluate and print it.
#include "sym/expr.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/text.h"
#include "sym/polynomial.h"
#include "sym/rename.h"

namespace onnxsmith::sym {
namespace {

std::atomic<uint64_t> newest_id = 0;

void collect_symbols(const Expr& expr, std::vector<AtomPointer>& found) {
  for (const Monomial& term : monomials(expr)) {
    for (const AtomPointer& atom : term.atoms) {
      if (atom->kind != Kind::Symbol) {
        collect_symbols(atom->left, found);
        collect_symbols(atom->right, found);
      } else if (std::find(found.begin(), found.end(), atom) == found.end()) {
        found.push_back(atom);
      }
    }
  }
}

Expr rebuild(const Expr& expr, std::span<const Binding> bindings);

Expr rebuild(const AtomPointer& atom, std::span<const Binding> bindings) {
  if (atom->kind != Kind::Symbol) {
    return apply(atom->kind, rebuild(atom->left, bindings), rebuild(atom->right, bindings));
  }
  for (const Binding& binding : bindings) {
    if (binding.symbol.as_symbol() == &atom->symbol) return binding.value;
  }
  return from_atom(atom);
}

Expr rebuild(const Expr& expr, std::span<const Binding> bindings) {
  Expr total = Polynomial::offset(expr);
  for (const Monomial& term : monomials(expr)) {
    Expr value = term.coefficient;
    for (const AtomPointer& atom : term.atoms) value = value * rebuild(atom, bindings);
    total = total + value;
  }
  return total;
}

Range presumed_range(const Expr& expr) {
  Range total = {Polynomial::offset(expr), Polynomial::offset(expr)};
  for (const Monomial& term : monomials(expr)) {
    Range range = {term.coefficient, term.coefficient};
    for (const AtomPointer& atom : term.atoms) {
      Range presumed = {.min = atom->symbol.presumed_positive ? 1 : kLowest};
      if (atom->kind != Kind::Symbol) {
        presumed =
            operation_range(atom->kind, presumed_range(atom->left), presumed_range(atom->right));
      }
      range = product(range, intersection(atom->range, presumed));
    }
    total = sum(total, range);
  }
  return intersection(expr.range(), total);
}

std::string parenthesized(const Expr& expr) {
  const bool simple = expr.is_constant() || as_atom(expr) != nullptr;
  return simple ? to_string(expr) : "(" + to_string(expr) + ")";
}

std::string to_string(const Atom& atom) {
  if (atom.kind == Kind::Symbol)
    return atom.symbol.name.empty() ? "?" : printable(atom.symbol.name);
  if (atom.kind == Kind::FloorDiv) {
    return "floor(" + parenthesized(atom.left) + "/" + parenthesized(atom.right) + ")";
  }
  const char* name = atom.kind == Kind::Min ? "min" : atom.kind == Kind::Max ? "max" : "broadcast";
  return formatted("{}({}, {})", name, to_string(atom.left), to_string(atom.right));
}

}  // namespace

Expr Expr::symbol(Symbol symbol) {
  symbol.id = ++newest_id;
  Atom atom = {.range = symbol.range, .hash = symbol.id};
  atom.symbol = std::move(symbol);
  return from_atom(std::make_shared<const Atom>(std::move(atom)));
}

const Symbol* Expr::as_symbol() const {
  const Atom* atom = as_atom(*this);
  return atom != nullptr && atom->kind == Kind::Symbol ? &atom->symbol : nullptr;
}

std::vector<Expr> Expr::symbols() const {
  std::vector<AtomPointer> atoms;
  collect_symbols(*this, atoms);
  std::vector<Expr> found;
  for (const AtomPointer& atom : atoms) found.push_back(from_atom(atom));
  return found;
}

std::vector<Term> Expr::terms() const {
  std::vector<Term> terms;
  for (const Monomial& monomial : monomials(*this)) {
    Term& term = terms.emplace_back(Term{.coefficient = monomial.coefficient});
    for (const AtomPointer& atom : monomial.atoms) {
      term.factors.push_back(
          {atom->kind, atom->kind == Kind::Symbol ? from_atom(atom) : atom->left, atom->right});
    }
  }
  if (constant_ != 0) terms.push_back({.coefficient = constant_});
  return terms;
}

std::optional<int64_t> Expr::example() const {
  std::vector<Binding> bindings;
  for (const Expr& symbol : symbols()) {
    if (!symbol.as_symbol()->example) return std::nullopt;
    bindings.push_back({symbol, *symbol.as_symbol()->example});
  }
  return rebuild(*this, bindings).constant();
}

bool Expr::presumed_positive() const { return range().min > 0 || presumed_range(*this).min > 0; }

Expr apply(Kind kind, const Expr& left, const Expr& right) {
  if (kind == Kind::FloorDiv) return floor_div(left, right);
  if (kind == Kind::Min) return min(left, right);
  return kind == Kind::Max ? max(left, right) : broadcast(left, right);
}

Expr substitute(const Expr& expr, std::span<const Binding> bindings) {
  return narrowed(rebuild(expr, bindings), expr.range());
}

Expr rename(const Expr& expr, std::span<const Binding> bindings) { return rebuild(expr, bindings); }

std::optional<std::vector<int64_t>> constants(std::span<const Expr> exprs) {
  std::vector<int64_t> numbers;
  numbers.reserve(exprs.size());
  for (const Expr& expr : exprs) {
    if (!expr.is_constant()) return std::nullopt;
    numbers.push_back(Polynomial::offset(expr));
  }
  return numbers;
}

std::string to_string(const Expr& expr) {
  std::string text;
  const auto append = [&](int64_t coefficient, const std::string& factors) {
    std::string digits = std::to_string(coefficient);
    if (coefficient < 0) digits.erase(0, 1);
    if (!text.empty()) text += coefficient < 0 ? " - " : " + ";
    if (text.empty() && coefficient < 0) text = "-";
    text += digits == "1" && !factors.empty() ? factors.substr(1) : digits + factors;
  };
  for (const Monomial& term : monomials(expr)) {
    std::string factors;
    for (const AtomPointer& atom : term.atoms) factors += "*" + to_string(*atom);
    append(term.coefficient, factors);
  }
  if (text.empty() || Polynomial::offset(expr) != 0) append(Polynomial::offset(expr), "");
  return text;
}

std::string to_string(std::span<const Expr> exprs) {
  std::vector<std::string> parts;
  for (const Expr& expr : exprs) parts.push_back(to_string(expr));
  return "[" + join(parts, ", ") + "]";
}

uint64_t newest_symbol_id() { return newest_id; }

}  // namespace onnxsmith::sym
