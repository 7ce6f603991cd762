#include "api/edit/factors.h"

#include <algorithm>

namespace onnxsmith::api::editing {
namespace {

constexpr int64_t kFirstStandIn = 1009;

}  // namespace

Factors::Factors(std::span<const FreedAxis> freed) : freed_(freed) {
  for (const FreedAxis& axis : freed) old_sizes_.push_back({axis.symbol, axis.was});
}

bool Factors::mentions_freed(const sym::Expr& size) const {
  return std::ranges::any_of(size.symbols(), [&](const sym::Expr& symbol) {
    return std::ranges::count(freed_, symbol, &FreedAxis::symbol) > 0;
  });
}

bool Factors::is_batch(const sym::Expr& size) const {
  return std::ranges::any_of(
      freed_, [&](const FreedAxis& axis) { return axis.is_batch && axis.symbol == size; });
}

int64_t Factors::old_size(const sym::Expr& size) {
  for (const sym::Expr& symbol : size.symbols()) {
    if (std::ranges::count(old_sizes_, symbol, &sym::Binding::symbol) == 0)
      old_sizes_.push_back({symbol, kFirstStandIn + 2 * std::ssize(old_sizes_)});
  }
  return sym::substitute(size, old_sizes_).constant().value_or(0);
}

ir::Shape Factors::of(const sym::Expr& size) const {
  if (size.is_constant()) return {size};
  for (const auto& [product, factors] : products_) {
    if (product == size) return factors;
  }
  const std::vector<sym::Term> terms = size.terms();
  if (terms.size() > 1 || terms[0].coefficient <= 1) return {size};
  return {sym::floor_div(size, terms[0].coefficient), terms[0].coefficient};
}

Factors::Stack Factors::stack_of(const ir::Shape& shape) {
  Stack stack;
  for (const sym::Expr& dim : shape) {
    for (const sym::Expr& size : of(dim)) {
      if (size.is_constant() && !stack.empty() && stack.back().size.is_constant()) {
        stack.back().size = stack.back().size * size;
        stack.back().was = old_size(stack.back().size);
      } else if (size != 1) {
        stack.push_back({size, old_size(size)});
      }
    }
  }
  std::ranges::reverse(stack);
  return stack;
}

/// Moves factors to `group` until they make up `needed`. False if they cannot.
bool Factors::take(Stack& rest, int64_t needed, bool next_stretches, ir::Shape& group) {
  while (needed > 1) {
    if (rest.empty() || rest.back().was <= 0) return false;
    Factor& next = rest.back();
    if (needed % next.was == 0) {
      needed /= next.was;
      group.push_back(next.size);
      rest.pop_back();
      continue;
    }
    if (next.was % needed != 0) return false;
    // A size that is split into windows makes more of them as it grows, unless a -1 says otherwise.
    next.was /= needed;
    group.push_back(next_stretches ? needed : sym::floor_div(next.size, next.was));
    next.size = next_stretches ? sym::floor_div(next.size, needed) : next.was;
    break;
  }
  return true;
}

std::optional<ir::Shape> Factors::regroup(const ir::Shape& input, Ints target) {
  const size_t wildcard = std::ranges::find(target, -1) - target.begin();
  if (wildcard < target.size()) {
    target[wildcard] = 1;
    const int64_t known = sym::product(ir::to_shape(target)).constant().value_or(0);
    target[wildcard] = known > 0 ? old_size(sym::product(input)) / known : 0;
  }
  if (std::ranges::any_of(target, [](int64_t size) { return size <= 0; })) return std::nullopt;

  Stack rest = stack_of(input);
  std::vector<ir::Shape> groups(target.size());
  for (size_t axis = 0; axis < target.size(); ++axis) {
    if (!take(rest, target[axis], wildcard == axis + 1, groups[axis])) return std::nullopt;
    // A size that was 1 fits anywhere. It goes to an axis of 1 if there is one, else to the -1,
    // else to the next axis, unless that is the last one, which holds the features.
    const size_t left = target.size() - axis - 1;
    const bool next_wants = left > 0 && (target[axis + 1] == 1 || wildcard == axis + 1);
    const bool wants = target[axis] == 1 || (!next_wants && (wildcard == axis || left <= 1));
    for (bool first = true; !rest.empty() && rest.back().was == 1 && wants && (first || left == 0);
         first = false) {
      groups[axis].push_back(rest.back().size);
      rest.pop_back();
    }
  }
  if (!rest.empty()) return std::nullopt;

  ir::Shape shape;
  for (ir::Shape& group : groups) {
    shape.push_back(sym::product(group));
    if (shape.back().is_constant() || group.size() < 2) continue;
    merged_a_one_ |=
        std::ranges::any_of(group, [&](const sym::Expr& size) { return old_size(size) == 1; });
    std::erase_if(products_, [&](const auto& known) { return known.first == shape.back(); });
    products_.emplace_back(shape.back(), std::move(group));
  }
  return shape;
}

}  // namespace onnxsmith::api::editing
