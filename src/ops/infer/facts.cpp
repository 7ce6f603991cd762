// How facts combine: two about one value, and those about values of which one is chosen.
#include <algorithm>
#include <utility>

#include "ops/infer/inference.h"

namespace onnxsmith::ops {
namespace {

/// Lists of up to this length may be shapes, and get a symbol for each element that is not known.
constexpr int64_t kLongestListOfSymbols = 8;

size_t complexity(const Expr& expr) {
  size_t count = 0;
  for (const sym::Term& term : expr.terms()) {
    for (const sym::Factor& factor : term.factors) {
      const bool bare = factor.kind == sym::Factor::Kind::Symbol;
      count += bare ? 1 : 1 + complexity(factor.left) + complexity(factor.right);
    }
  }
  return count;
}

/// Both are true. An anonymous symbol gives way, since its source may have been replaced.
bool is_better(const Expr& found, const Expr& had, uint64_t newest_old_symbol) {
  if (found == had) return false;
  if (found.is_constant()) return true;
  if (had.is_constant() || mentions_newer(found, newest_old_symbol)) return false;
  if (mentions_anonymous(had)) return true;
  return !mentions_anonymous(found) && complexity(found) <= complexity(had);
}

bool improve(std::optional<Elements>& had, std::optional<Elements> found, uint64_t newest_old) {
  if (!found) return false;
  if (!had || had->size() != found->size()) {
    had = std::move(found);
    return true;
  }
  bool changed = false;
  for (size_t i = 0; i < had->size(); ++i) {
    if (!is_better((*found)[i], (*had)[i], newest_old)) continue;
    (*had)[i] = (*found)[i];
    changed = true;
  }
  return changed;
}

bool improve(Type& had, Type found, uint64_t newest_old) {
  if (found.kind == Type::Kind::Unknown) return false;
  if (had.kind != found.kind) {
    had = std::move(found);
    return true;
  }
  bool changed = improve(had.shape, std::move(found.shape), newest_old);
  if (found.dtype != DType::Unknown)
    changed |= std::exchange(had.dtype, found.dtype) != found.dtype;
  if (!found.element) return changed;
  Type element = had.element ? *had.element : Type{};
  if (!improve(element, *found.element, newest_old)) return changed;
  had.element = std::make_shared<const Type>(std::move(element));
  return true;
}

/// The contents that a value of this type may carry. Only int64 elements define symbols.
std::optional<Elements> admissible(std::optional<Elements> contents, const ir::Value& value,
                                   uint64_t newest_old) {
  const DType dtype = value.dtype();
  if (is_float(dtype) || !is_arithmetic(dtype) || !value.has_shape()) return std::nullopt;
  if (!std::ranges::all_of(value.shape(), &Expr::is_constant)) return std::nullopt;
  const auto size = static_size(&value);
  if (!size || *size < 0 || *size > ir::kMaxContents) return std::nullopt;
  if (*size == 0) return Elements{};
  if (!contents || std::ssize(*contents) != *size) {
    if (dtype != DType::Int64 || value.rank() > 1 || *size > kLongestListOfSymbols) {
      return std::nullopt;
    }
    if (value.contents) return std::nullopt;
    contents.emplace(*size);
    for (Expr& element : *contents) element = Expr::unknown({});
  }
  for (Expr& element : *contents) {
    if (dtype == DType::Int64) {
      if (!fits(element, dtype)) element = Expr::unknown({});
    } else if (!fits(element, dtype) || mentions_newer(element, newest_old)) {
      return std::nullopt;
    }
  }
  return contents;
}

bool generalize(std::optional<Elements>& own, const std::optional<Elements>& other,
                sym::Range anything, uint64_t newest_old) {
  if (!own) return false;
  if (!other || other->size() != own->size()) {
    own.reset();
    return true;
  }
  bool changed = false;
  for (size_t i = 0; i < own->size(); ++i) {
    Expr& element = (*own)[i];
    const Expr& rival = (*other)[i];
    const sym::Symbol* symbol = element.as_symbol();
    const bool open =
        symbol != nullptr && symbol->id > newest_old && sym::contains(element.range(), anything);
    if (open || (element == rival && sym::contains(element.range(), rival.range()))) continue;
    const bool wider = element == rival && sym::contains(rival.range(), element.range());
    element = wider ? rival : Expr::unknown(anything);
    changed = true;
  }
  return changed;
}

bool generalize(Type& own, const Type& other, uint64_t newest_old) {
  if (own.kind == Type::Kind::Unknown) return false;
  if (own.kind != other.kind && other.kind != Type::Kind::Unknown) {
    own = {};
    return true;
  }
  const bool changed = generalize(own.shape, other.shape, sym::kSizeRange, newest_old);
  if (!own.element) return changed;
  Type element = *own.element;
  if (!generalize(element, other.element ? *other.element : Type{}, newest_old)) return changed;
  own.element = std::make_shared<const Type>(std::move(element));
  return true;
}

}  // namespace

void forget(ir::Value& value) {
  value.contents.reset();
  const ir::Graph& graph = *value.graph();
  const bool counts_loop = graph.owner != nullptr && graph.owner->is(Op::Loop) &&
                           graph.inputs().size() >= 2 &&
                           (&value == graph.inputs()[0] || &value == graph.inputs()[1]);
  const bool is_vector = counts_loop && value.has_shape() && value.rank() > 0;
  value.type = is_vector ? Type::tensor(value.dtype(), Shape{1}) : Type{};
}

void learn(ir::Value& value, Facts facts, uint64_t newest_old_symbol, Walk& walk) {
  if (facts.type.shape) {
    for (Expr& dim : *facts.type.shape) dim = sym::narrowed(dim, sym::kSizeRange);
  }
  walk.learned |= improve(value.type, std::move(facts.type), newest_old_symbol);
  walk.learned |=
      improve(value.contents, admissible(std::move(facts.contents), value, newest_old_symbol),
              newest_old_symbol);
  if (walk.trials == 0) value.graph()->model().define_symbols(value);
}

bool generalize(Facts& facts, const Facts& other, uint64_t newest_old_symbol) {
  const bool changed = generalize(facts.type, other.type, newest_old_symbol);
  return generalize(facts.contents, other.contents, {}, newest_old_symbol) || changed;
}

}  // namespace onnxsmith::ops
