#include "ops/infer/inference.h"

#include <algorithm>

namespace onnxsmith::ops {
namespace {

/// Whether it is a sum of sizes whose coefficients, once divided by `unit`, stay within `largest`.
bool is_modest_sum_of_sizes(const std::vector<sym::Term>& terms, int64_t unit, int64_t largest) {
  constexpr int64_t kLargestOffset = 1 << 16;
  const auto is_size = [](const Expr& symbol) { return symbol.range().min >= 0; };
  return std::ranges::all_of(terms, [&](const sym::Term& term) {
    const int64_t coefficient = term.coefficient / unit;
    const int64_t limit = term.factors.empty() ? kLargestOffset : largest;
    if (term.factors.size() > 1 || coefficient < -limit || coefficient > limit) return false;
    return std::ranges::all_of(term.factors, [&](const sym::Factor& factor) {
      if (factor.kind == sym::Factor::Kind::Symbol) return is_size(factor.left);
      return is_modest_sum_of_sizes(factor.left.terms(), 1, largest) &&
             is_modest_sum_of_sizes(factor.right.terms(), 1, largest);
    });
  });
}

bool fits_float(const Expr& expr, DType dtype) {
  if (dtype != DType::Float32 && dtype != DType::Float64) return false;
  const auto limit = static_cast<int64_t>(2 / epsilon(dtype));
  if (sym::contains({-limit, limit}, expr.range())) return true;
  if (expr.is_constant()) return false;
  // A power of two costs no digits.
  const std::vector<sym::Term> terms = expr.terms();
  uint64_t bits = uint64_t{1} << 16;
  for (const sym::Term& term : terms) bits |= static_cast<uint64_t>(term.coefficient);
  return is_modest_sum_of_sizes(terms, static_cast<int64_t>(bits & -bits),
                                dtype == DType::Float32 ? 16 : 1 << 20);
}

}  // namespace

Inference::Inference(ir::Node& node, Walk& walk)
    : node(node),
      attributes(node.attributes),
      walk(walk),
      newest_old_symbol(sym::newest_symbol_id()),
      outputs(std::max<size_t>(node.outputs().size(), 1)) {}

const ir::Value& Inference::input(size_t index) const {
  const ir::Value* value = node.input(index);
  if (value == nullptr) fail("input {} is missing", index);
  return *value;
}

const Shape* Inference::shape(size_t index, size_t min_rank, size_t max_rank) const {
  const Type& type = input(index).type;
  if (!type.shape) return nullptr;
  if (type.shape->size() < min_rank || type.shape->size() > max_rank) {
    fail("input {} is {}, but needs {} axes", index, to_string(type),
         type.shape->size() < min_rank ? "more" : "fewer");
  }
  return &*type.shape;
}

Shape Inference::shape_of_rank(size_t index, size_t rank) const {
  const Shape* known = shape(index, rank, rank);
  return known != nullptr ? *known : unknown_shape(rank);
}

const Elements* Inference::contents(size_t index) const {
  const auto& contents = input(index).contents;
  return contents ? &*contents : nullptr;
}

std::optional<Elements> Inference::list(size_t index) const {
  if (const Elements* known = contents(index)) return *known;
  const auto length = static_size(&input(index));
  if (!length || *length < 0 || *length > kMaxRank) return std::nullopt;
  Elements elements;
  while (std::ssize(elements) < *length) elements.push_back(Expr::unknown({}));
  return elements;
}

Expr Inference::scalar(size_t index) const {
  const Elements* known = contents(index);
  return known != nullptr && known->size() == 1 ? known->front() : Expr::unknown({});
}

size_t Inference::axis(int64_t otherwise, size_t rank, std::string_view attribute) const {
  return normalize_axis(attributes.integer(attribute, otherwise), static_cast<int64_t>(rank));
}

DType Inference::dtype_attribute(std::string_view name, DType otherwise) const {
  const int64_t code = attributes.integer(name, 0);
  return code == 0 ? otherwise : dtype_from_code(code);
}

void Inference::set(size_t index, DType dtype, std::optional<Shape> shape) {
  if (index < outputs.size()) outputs[index].type = Type::tensor(dtype, std::move(shape));
}

std::optional<Ints> Inference::small_output_dims() const {
  const std::optional<Shape>& shape = outputs[0].type.shape;
  auto dims = shape ? sym::constants(*shape) : std::nullopt;
  if (!dims) return std::nullopt;
  int64_t count = 1;
  for (const int64_t dim : *dims) {
    if (dim < 1 || dim > ir::kMaxContents / count) return std::nullopt;
    count *= dim;
  }
  return dims;
}

bool advance(Ints& position, const Ints& dims) {
  for (size_t axis = dims.size(); axis-- > 0;) {
    if (++position[axis] < dims[axis]) return true;
    position[axis] = 0;
  }
  return false;
}

const Expr& element_at(const ir::Value& value, std::span<const int64_t> position) {
  const Shape& shape = value.shape();
  if (position.size() < shape.size()) fail("{} has too many axes", to_string(value.type));
  position = position.last(shape.size());
  size_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t dim = shape[axis].constant().value_or(0);
    if (dim == 1) continue;
    if (position[axis] < 0 || position[axis] >= dim) {
      fail("{} has no index {}", to_string(value.type), position[axis]);
    }
    offset = offset * dim + position[axis];
  }
  if (offset >= value.contents->size()) fail("{} lacks elements", to_string(value.type));
  return (*value.contents)[offset];
}

Shape unknown_shape(size_t rank) {
  Shape shape(rank);
  for (Expr& dim : shape) dim = Expr::unknown();
  return shape;
}

std::optional<Shape> unknown_like(const Shape* shape) {
  return shape != nullptr ? std::optional(unknown_shape(shape->size())) : std::nullopt;
}

Shape concatenated(std::initializer_list<std::span<const Expr>> parts) {
  Shape shape;
  for (const auto part : parts) shape.insert(shape.end(), part.begin(), part.end());
  return shape;
}

Expr same_size(const Expr& a, const Expr& b) {
  if (a == b) return a;
  if (sym::known_unequal(a, b)) fail("sizes {} and {} differ", to_string(a), to_string(b));
  if (a.is_constant() || b.is_constant()) return a.is_constant() ? a : b;
  if (mentions_anonymous(a) != mentions_anonymous(b)) return mentions_anonymous(a) ? b : a;
  return a.as_symbol() == nullptr && b.as_symbol() != nullptr ? b : a;
}

Shape broadcast_shapes(std::span<const Expr> a, std::span<const Expr> b) {
  if (a.size() < b.size()) std::swap(a, b);
  Shape shape(a.begin(), a.end());
  for (size_t i = 0; i < b.size(); ++i) {
    Expr& dim = shape[a.size() - b.size() + i];
    if (dim == b[i] || b[i] == 1) continue;
    if (dim.is_constant() && b[i].is_constant() && dim != 1) {
      fail("shapes {} and {} do not broadcast", sym::to_string(a), sym::to_string(b));
    }
    dim = sym::broadcast(dim, b[i]);
  }
  return shape;
}

bool mentions_anonymous(const Expr& expr) {
  return std::ranges::any_of(expr.symbols(),
                             [](const Expr& symbol) { return symbol.as_symbol()->name.empty(); });
}

bool mentions_newer(const Expr& expr, uint64_t symbol_id) {
  if (expr.is_constant() || sym::newest_symbol_id() == symbol_id) return false;
  return std::ranges::any_of(
      expr.symbols(), [&](const Expr& symbol) { return symbol.as_symbol()->id > symbol_id; });
}

bool fits(const Expr& expr, DType dtype) {
  if (is_float(dtype)) return fits_float(expr, dtype);
  if (dtype == DType::Bool) return expr == 0 || expr == 1;
  if (!is_arithmetic(dtype)) return false;
  if (is_unsigned(dtype) && expr.range().min < 0) return false;
  if (bits(dtype) < 64) {
    const sym::Range limits = {static_cast<int64_t>(lowest(dtype)),
                               static_cast<int64_t>(highest(dtype))};
    if (sym::contains(limits, expr.range())) return true;
    return bits(dtype) == 32 && is_modest_sum_of_sizes(expr.terms(), 1, 128);
  }
  if (expr.is_constant() || expr.as_symbol() != nullptr) return true;
  // Hashes and generators of random numbers wrap around on purpose.
  constexpr int64_t kLargest = int64_t{1} << 30;
  return std::ranges::all_of(expr.terms(), [](const sym::Term& term) {
    return term.coefficient >= -kLargest && term.coefficient <= kLargest;
  });
}

std::optional<Expr> truncating_div(const Expr& a, const Expr& b) {
  const bool a_positive = a.range().min >= 0 || sym::known_at_most(0, a);
  const bool b_positive = b.range().min >= 0;
  if ((a_positive || a.range().max <= 0) && (b_positive || b.range().max <= 0)) {
    const Expr size = sym::floor_div(a_positive ? a : -a, b_positive ? b : -b);
    return a_positive == b_positive ? size : -size;
  }
  if (auto exact = sym::exact_div(a, b)) return exact;
  // Such as (n - 1)/2, where a negative dividend gives 0.
  if (b.range().min > 0 && a.range().min > -b.range().min) return sym::floor_div(sym::max(a, 0), b);
  return std::nullopt;
}

}  // namespace onnxsmith::ops
