#include "opt/attention/product.h"

#include <algorithm>
#include <string>

#include "ops/arguments.h"

namespace onnxsmith::opt::attention {
namespace {

Ints last_two_swapped(Ints order) {
  std::swap(order.back(), order[order.size() - 2]);
  return order;
}

/// With a digit for each axis that "..." stands for.
std::string spelled_out(std::string_view term, int64_t rank) {
  std::string letters(term);
  const size_t dots = letters.find("...");
  if (dots == std::string::npos) return letters;
  letters.erase(dots, 3);
  for (char digit = '0'; std::ssize(letters) < rank && digit <= '9'; ++digit) {
    letters.insert(dots, 1, digit);
  }
  return letters;
}

/// The Transpose from axes named `from` to the same ones named `to`.
std::optional<Ints> order_between(const std::string& from, const std::string& to, int64_t rank) {
  Ints order;
  for (const char letter : to) order.push_back(static_cast<int64_t>(from.find(letter)));
  const bool complete =
      std::ssize(from) == rank && std::ranges::is_permutation(order, ops::all_axes(rank));
  return complete ? std::optional(order) : std::nullopt;
}

std::optional<Product> as_einsum(const Node& node) {
  std::string equation = node.attributes.text("equation", "");
  std::erase(equation, ' ');
  const size_t comma = equation.find(',');
  const size_t arrow = equation.find("->");
  if (arrow == std::string::npos || comma > arrow) return std::nullopt;
  const int64_t rank = node.output()->rank();
  if (node.input(0)->rank() != rank || node.input(1)->rank() != rank) return std::nullopt;
  const std::string left = spelled_out(equation.substr(0, comma), rank);
  const std::string right = spelled_out(equation.substr(comma + 1, arrow - comma - 1), rank);
  const std::string result = spelled_out(equation.substr(arrow + 2), rank);

  const auto has = [](const std::string& term, char letter) {
    return term.find(letter) != std::string::npos;
  };
  std::string stack, rows, columns, summed;
  for (const char letter : result) {
    (!has(right, letter) ? rows : !has(left, letter) ? columns : stack) += letter;
  }
  for (const char letter : left) {
    if (!has(result, letter)) summed += letter;
  }
  if (rows.size() != 1 || columns.size() != 1 || summed.size() != 1) return std::nullopt;
  const auto left_order = order_between(left, stack + rows + summed, rank);
  const auto right_order = order_between(right, stack + summed + columns, rank);
  const auto result_order = order_between(stack + rows + columns, result, rank);
  if (!left_order || !right_order || !result_order) return std::nullopt;
  return Product{{node.input(0), *left_order}, {node.input(1), *right_order}, 1, *result_order};
}

}  // namespace

Product Product::flipped() const {
  Ints order = result_order;
  const int64_t last = std::ssize(order) - 1;
  std::iter_swap(std::ranges::find(order, last), std::ranges::find(order, last - 1));
  return {{right.value, last_two_swapped(right.order)},
          {left.value, last_two_swapped(left.order)},
          factor,
          order};
}

std::optional<Product> as_product(const Node& node) {
  const bool multiplies = node.is(Op::MatMul) || node.is(Op::Gemm) || node.is(Op::Einsum);
  if (!multiplies || node.inputs().size() != 2) return std::nullopt;
  for (const Value* value : {node.input(0), node.input(1), node.output()}) {
    if (value == nullptr || !value->has_shape() || value->rank() < 2) return std::nullopt;
  }
  if (node.is(Op::Einsum)) return as_einsum(node);
  const auto factor = [&](size_t side, std::string_view flag) -> Product::Factor {
    const Ints order = ops::all_axes(node.input(side)->rank());
    return {node.input(side), node.attributes.integer(flag, 0) ? last_two_swapped(order) : order};
  };
  return Product{factor(0, "transA"), factor(1, "transB"), node.attributes.real("alpha", 1),
                 ops::all_axes(node.output()->rank())};
}

}  // namespace onnxsmith::opt::attention
