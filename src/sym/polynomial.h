// How expressions are stored. Only this layer includes it.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "sym/expr.h"
#include "sym/interval.h"

namespace onnxsmith::sym {

using Kind = Factor::Kind;

/// A symbol, or an operation that polynomials cannot express.
struct Atom {
  Kind kind = Kind::Symbol;
  Symbol symbol;
  Expr left, right;
  Range range;
  size_t hash = 0;
  /// The number of atoms in it, itself included.
  size_t weight = 1;
};
using AtomPointer = std::shared_ptr<const Atom>;

struct Monomial {
  int64_t coefficient = 0;
  /// Sorted; a power repeats its atom.
  std::vector<AtomPointer> atoms;
};
using Monomials = std::vector<Monomial>;

struct Polynomial {
  /// Sorted, highest degree first. None is zero or without atoms.
  Monomials monomials;
  Range range;
  size_t hash = 0;
  size_t weight = 0;

  /// The sum of monomials, in any order, and a constant. The caller knows it to lie in `known`.
  static Expr make(Monomials monomials, int64_t constant, Range known = {});
  static const Polynomial* of(const Expr& expr) { return expr.polynomial_.get(); }
  /// The constant term.
  static int64_t offset(const Expr& expr) { return expr.constant_; }
};

std::span<const Monomial> monomials(const Expr& expr);
/// Not null if the expression is one bare atom.
const Atom* as_atom(const Expr& expr);
Expr from_atom(const AtomPointer& atom);
/// An operation as it stands, without simplification.
Expr make_atom(Kind kind, const Expr& left, const Expr& right);
/// An operation, simplified.
Expr apply(Kind kind, const Expr& left, const Expr& right);
Range operation_range(Kind kind, Range left, Range right);

// A total order that depends only on structure and on the order in which symbols were made.
int compare(const Atom& a, const Atom& b);
int compare(const Expr& a, const Expr& b);

}  // namespace onnxsmith::sym
