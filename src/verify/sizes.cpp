#include "verify/sizes.h"

#include <algorithm>
#include <array>
#include <utility>

#include "ops/schema.h"

namespace onnxsmith::verify {
namespace {

using ir::Op;

bool has_rank(const ir::Value* value, int64_t least) {
  return value != nullptr && value->has_shape() && value->rank() >= least;
}

}  // namespace

std::optional<int64_t> evaluate(const sym::Expr& expr, const Sizes& sizes) {
  return sym::substitute(expr, sizes).constant();
}

SizeChooser::SizeChooser(const ir::Graph& graph, std::span<const ir::Shape> shapes, Sizes fixed)
    : bound_(std::move(fixed)) {
  for (const ir::Shape& shape : shapes) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Kind kind = axis == 0                        ? Kind::Batch
                        : axis >= 2 && shape.size() >= 4 ? Kind::Image
                                                         : Kind::Length;
      for (const sym::Expr& symbol : sym::substitute(shape[axis], bound_).symbols()) {
        const auto known = std::ranges::find(free_, symbol, &Axis::symbol);
        if (known == free_.end()) {
          free_.push_back({symbol, kind});
        } else if (known->kind == Kind::Batch) {
          known->kind = kind;
        }
      }
    }
  }
  // Not in subgraphs, which may never run.
  for (const ir::Node* node = graph.first(); node != nullptr && has_choice(); node = node->next()) {
    read_requirements(*node);
  }
}

void SizeChooser::read_requirements(const ir::Node& node) {
  const ir::Value* x = node.input(0);
  const ir::Value* w = node.input(1);
  if (ops::is_pointwise(node.op())) require_broadcast(node);
  if (!has_rank(x, 1) || !has_rank(w, 1)) return;
  if (node.is(Op::MatMul)) {
    require_equal(x->dim(-1), w->dim(w->rank() > 1 ? -2 : 0));
  } else if (node.is(Op::Gemm) && x->rank() == 2 && w->rank() == 2) {
    require_equal(x->dim(node.attributes.integer("transA", 0) != 0 ? 0 : 1),
                  w->dim(node.attributes.integer("transB", 0) != 0 ? 1 : 0));
  } else if (node.is(Op::Conv) && x->rank() > 2 && w->rank() > 2) {
    require_equal(x->dim(1), w->dim(1) * node.attributes.integer("group", 1));
  } else if ((node.is(Op::ConvTranspose) || node.is(Op::BatchNormalization)) && x->rank() > 1) {
    require_equal(x->dim(1), w->dim(0));
  } else if (node.is(Op::Concat)) {
    const int64_t joined = node.attributes.integer("axis", 0);
    for (const ir::Value* part : node.inputs()) {
      for (int64_t axis = 0; has_rank(part, x->rank()) && axis < x->rank(); ++axis) {
        if (axis != joined && axis - x->rank() != joined)
          require_equal(x->dim(axis), part->dim(axis));
      }
    }
  }
}

void SizeChooser::require_broadcast(const ir::Node& node) {
  for (int64_t back = 1;; ++back) {
    bool reached = false;
    std::optional<sym::Expr> size;
    for (const ir::Value* input : node.inputs()) {
      if (!has_rank(input, back)) continue;
      reached = true;
      if (evaluate(input->dim(-back), bound_) == 1) continue;
      if (size) require_equal(*size, input->dim(-back));
      size = input->dim(-back);
    }
    if (!reached) return;
  }
}

void SizeChooser::require_equal(const sym::Expr& a, const sym::Expr& b) {
  if (a == b) return;
  const std::array sides = {sym::substitute(a, bound_), sym::substitute(b, bound_)};
  const auto try_to_bind = [&](const sym::Expr& symbol, const sym::Expr& value) {
    const auto axis = std::ranges::find(free_, symbol, &Axis::symbol);
    const auto is_other_free = [&](const sym::Expr& part) {
      return part != symbol && std::ranges::count(free_, part, &Axis::symbol) > 0;
    };
    if (axis == free_.end() || !std::ranges::all_of(value.symbols(), is_other_free)) return false;
    const std::array binding = {sym::Binding{symbol, value}};
    for (sym::Binding& earlier : bound_) earlier.value = sym::substitute(earlier.value, binding);
    bound_.push_back(binding[0]);
    free_.erase(axis);
    return true;
  };
  if (!try_to_bind(sides[1], sides[0])) try_to_bind(sides[0], sides[1]);
}

Sizes SizeChooser::complete(Sizes chosen) const {
  Sizes all = chosen;
  for (const auto& [symbol, value] : bound_)
    all.push_back({symbol, sym::substitute(value, chosen)});
  return all;
}

Sizes SizeChooser::choose(const Extent& extent) const {
  constexpr int64_t kMostSteps = 5;
  std::array<int64_t, 3> seen = {};
  Sizes chosen;
  for (const auto& [symbol, kind] : free_) {
    const int64_t step = extent.distinct ? seen.at(static_cast<size_t>(kind))++ % kMostSteps : 0;
    const int64_t size = kind == Kind::Batch    ? extent.batch + step
                         : kind == Kind::Length ? extent.length + 2 * step
                                                : extent.image + 32 * (step % 2);
    const sym::Range range = symbol.range();
    chosen.push_back({symbol, std::max(range.min, std::min(size, range.max))});
  }
  return complete(std::move(chosen));
}

std::optional<Sizes> SizeChooser::examples() const {
  Sizes chosen;
  for (const Axis& axis : free_) {
    const auto example = axis.symbol.example();
    if (!example) return std::nullopt;
    chosen.push_back({axis.symbol, *example});
  }
  return complete(std::move(chosen));
}

}  // namespace onnxsmith::verify
