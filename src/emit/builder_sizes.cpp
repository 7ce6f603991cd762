// How the builder computes symbolic integers at run time. Each is an int64 vector of one element,
// so that they concatenate into shapes without further nodes.
#include <algorithm>

#include "base/error.h"
#include "emit/arithmetic.h"
#include "emit/builder.h"
#include "emit/layout.h"
#include "ops/schema.h"

namespace onnxsmith::emit {
namespace {

Value* dimensions(Builder& b, Value* x, int64_t start, int64_t end) {
  const bool to_last = x->has_shape() && end == x->rank();
  if (start == 0 && to_last) return b.op(Op::Shape, {x});
  if (ops::has_attribute(Op::Shape, b.opset(), "start")) {
    return b.op(Op::Shape, {x}, {{"start", start}, {"end", end}});
  }
  return slice(b, b.op(Op::Shape, {x}), 0, start, end);
}

/// The first dimension of an input of the main graph that `accept` takes.
template <typename Accept>
std::optional<ir::SymbolSource> find_input_dimension(const Builder& b, Accept accept) {
  for (Value* input : b.model().graph().inputs()) {
    if (!input->has_shape() || !b.anchor().sees(*input)) continue;
    for (int64_t axis = 0; axis < input->rank(); ++axis) {
      if (accept(input->dim(axis))) return ir::SymbolSource{input, axis};
    }
  }
  return std::nullopt;
}

/// An input dimension `scale * symbol + offset`, as PyTorch's derived dimensions are.
std::optional<ir::SymbolSource> find_multiple(const Builder& b, const Expr& symbol) {
  return find_input_dimension(b, [&](const Expr& dim) {
    if (dim.is_constant()) return false;
    const Expr offset = dim - symbol * dim.terms().front().coefficient;
    return offset.is_constant();
  });
}

/// Inference may not see that the nodes for an expression compute it.
Value* holding(Value* value, std::span<const Expr> elements) {
  if (value->constant() == nullptr && std::ssize(elements) <= ir::kMaxContents) {
    value->contents.emplace(elements.begin(), elements.end());
  }
  return value;
}

}  // namespace

void Builder::offer_size(Value* value, int64_t axis) {
  if (axis < 0) axis += value->rank();
  const Expr& size = value->dim(axis);
  if (!size.is_constant() && !find_source(size)) offers_.push_back({size, {value, axis}});
}

std::optional<ir::SymbolSource> Builder::find_source(const Expr& expr) const {
  if (expr.is_constant()) return std::nullopt;
  if (expr.as_symbol() != nullptr) {
    const auto source = model().source(expr);
    if (source && anchor_->sees(*source->value)) return source;
  }
  for (const Offer& offer : offers_) {
    if (offer.size == expr && anchor_->sees(*offer.source.value)) return offer.source;
  }
  return find_input_dimension(*this, [&](const Expr& dim) { return dim == expr; });
}

bool Builder::can_compute(const Expr& expr) const {
  return find_source(expr) || std::ranges::all_of(expr.symbols(), [&](const Expr& symbol) {
           return find_source(symbol) || find_multiple(*this, symbol);
         });
}

Value* Builder::read(const ir::SymbolSource& source) {
  Value* x = source.value;
  if (!source.is_element) return dimensions(*this, x, source.index, source.index + 1);
  const Expr count = sym::product(x->shape());
  Value* flat = x->rank() == 0 ? unsqueeze(*this, x, {0}) : reshape(*this, x, {count});
  return cast(*this, slice(*this, flat, 0, source.index, source.index + 1), DType::Int64);
}

Value* Builder::compute(const Expr& expr) {
  if (const auto number = expr.constant()) return ints({*number});
  if (const auto source = find_source(expr)) return holding(read(*source), {&expr, 1});
  if (expr.as_symbol() != nullptr) {
    const auto source = find_multiple(*this, expr);
    if (!source) unsupported("the size {} cannot be computed at this point", to_string(expr));
    const Expr& multiple = source->value->dim(source->index);
    const int64_t scale = multiple.terms().front().coefficient;
    Value* scaled = sub(*this, read(*source), compute(multiple - expr * scale));
    return holding(div(*this, scaled, ints({scale})), {&expr, 1});
  }

  std::vector<sym::Term> terms = expr.terms();
  std::ranges::stable_partition(terms, [](const sym::Term& term) { return term.coefficient > 0; });
  Value* sum = nullptr;
  for (const sym::Term& term : terms) {
    const bool subtracts = sum != nullptr && term.coefficient < 0 && term.coefficient != INT64_MIN;
    const int64_t coefficient = subtracts ? -term.coefficient : term.coefficient;
    Value* product = nullptr;
    const auto multiply = [&](Value* by) {
      product = product != nullptr ? mul(*this, product, by) : by;
    };
    for (const sym::Factor& factor : term.factors) multiply(compute(factor));
    if (coefficient != 1 || product == nullptr) multiply(ints({coefficient}));
    sum = sum == nullptr ? product : op(subtracts ? Op::Sub : Op::Add, {sum, product});
  }
  return holding(sum, {&expr, 1});
}

Value* Builder::compute(const sym::Factor& factor) {
  using Kind = sym::Factor::Kind;
  if (factor.kind == Kind::Symbol) return compute(factor.left);
  Value* left = compute(factor.left);
  Value* right = compute(factor.right);
  if (factor.kind == Kind::Min) return minimum(*this, left, right);
  if (factor.kind == Kind::Max) return maximum(*this, left, right);
  if (factor.kind == Kind::Broadcast)
    return where(*this, equal(*this, left, ints({1})), right, left);
  // Div truncates, which is the floor only if the signs agree.
  if (factor.left.range().min < 0 || factor.right.range().min < 0) {
    left = sub(*this, left, op(Op::Mod, {left, right}));
  }
  return div(*this, left, right);
}

Value* Builder::vector(std::span<const Expr> elements) {
  if (const auto numbers = sym::constants(elements)) return ints(*numbers);

  const auto first = find_source(*std::ranges::find_if_not(elements, &Expr::is_constant));
  if (first && first->value->has_shape() && std::ranges::equal(first->value->shape(), elements)) {
    return op(Op::Shape, {first->value});
  }

  Values parts;
  for (size_t at = 0, length = 0; at < elements.size(); at += length) {
    const std::span<const Expr> rest = elements.subspan(at);
    length = std::ranges::find_if_not(rest, &Expr::is_constant) - rest.begin();
    if (length > 0) {
      parts.push_back(vector(rest.first(length)));
      continue;
    }
    length = 1;
    const auto source = find_source(rest[0]);
    if (source && !source->is_element && source->value->has_shape()) {
      // Neighbouring dimensions of one tensor are read together.
      const auto dims = std::span(source->value->shape()).subspan(source->index);
      while (length < std::min(rest.size(), dims.size()) && !rest[length].is_constant() &&
             rest[length] == dims[length]) {
        ++length;
      }
    }
    parts.push_back(length == 1 ? compute(rest[0])
                                : dimensions(*this, source->value, source->index,
                                             source->index + static_cast<int64_t>(length)));
  }
  return holding(concat(*this, parts, 0), elements);
}

Value* Builder::integer(const Expr& expr, DType dtype) {
  if (const auto number = expr.constant()) {
    return constant(Tensor::from_ints(dtype, {}, {&*number, 1}));
  }
  const auto source = find_source(expr);
  const bool is_scalar = source && source->is_element && source->value->rank() == 0;
  return cast(*this, is_scalar ? source->value : squeeze(*this, compute(expr), {0}), dtype);
}

}  // namespace onnxsmith::emit
