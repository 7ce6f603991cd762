// Contractions over labelled axes. They become MatMul at every opset: all runtimes have it, and the
// optimizer sees through it.
#include <algorithm>
#include <cctype>
#include <map>

#include "aten/lowerings/math/common.h"
#include "emit/arithmetic.h"

namespace onnxsmith::aten::math {
namespace {

/// A letter, or, below zero, an axis of the ellipsis counted from its end.
using Labels = Ints;

struct Labelled {
  Array array;
  Labels labels;
};

bool contains(const Labels& labels, int64_t label) { return std::ranges::count(labels, label) > 0; }

int64_t position(const Labels& labels, int64_t label) {
  return std::ranges::find(labels, label) - labels.begin();
}

Labels joined(Labels first, const Labels& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Those of `labels` that are, or are not, among `others`.
Labels filter(Labels labels, const Labels& others, bool present) {
  std::erase_if(labels, [&](int64_t label) { return contains(others, label) != present; });
  return labels;
}

Ints axes_of(const Labelled& x, const Labels& labels) {
  Ints axes;
  for (const int64_t label : labels) axes.push_back(position(x.labels, label));
  return axes;
}

Shape sizes_of(const Labelled& x, const Labels& labels) {
  Shape sizes;
  for (const int64_t axis : axes_of(x, labels)) sizes.push_back(x.array.dim(axis));
  return sizes;
}

/// With its axes in the order of `labels`, and one of size 1 for each label that it lacks.
Array arrange(const Labelled& x, const Labels& labels) {
  Ints missing;
  for (const int64_t label : filter(labels, x.labels, false))
    missing.push_back(position(labels, label));
  return x.array.transpose(axes_of(x, filter(labels, x.labels, true))).unsqueeze(missing);
}

/// Takes the diagonal wherever a label is repeated.
Labelled without_repeats(Labelled x) {
  for (int64_t second = 1; second < std::ssize(x.labels); ++second) {
    const int64_t label = x.labels[second];
    const int64_t first = position(x.labels, label);
    if (first == second) continue;
    const Expr size = x.array.dim(first);
    const Array square = x.array.move_axis(second, -1).move_axis(first, -1);
    Shape shape(square.shape().begin(), square.shape().end() - 1);
    shape.back() = size * size;
    x.array = square.reshape(shape).gather(-1, square.positions(-1) * (size + 1));
    x.labels.erase(x.labels.begin() + second);
    x.labels.erase(x.labels.begin() + first);
    x.labels.push_back(label);
    return without_repeats(x);
  }
  return x;
}

Labelled sum_all_but(const Labelled& x, const Labels& needed) {
  const Ints axes = axes_of(x, filter(x.labels, needed, false));
  if (axes.empty()) return x;
  return {x.array.to(accumulated(x.array.dtype())).sum(axes), filter(x.labels, needed, true)};
}

/// Drops the axes of size 1 that only broadcast against `other`.
Labelled without_broadcasts(const Labelled& x, const Labelled& other) {
  Labels dropped = filter(x.labels, other.labels, true);
  std::erase_if(dropped, [&](int64_t label) {
    return sizes_of(x, {label})[0] != 1 || sizes_of(other, {label})[0] == 1;
  });
  return {x.array.squeeze(axes_of(x, dropped)), filter(x.labels, dropped, false)};
}

/// Multiplies two operands, and sums over every label that is not `needed` afterwards.
Labelled contract(const Labelled& first, const Labelled& second, const Labels& needed) {
  Labelled x = without_broadcasts(first, second);
  Labelled y = without_broadcasts(second, first);
  const DType dtype = result_type({x.array, y.array});
  x = sum_all_but(x, joined(needed, y.labels));
  y = sum_all_but(y, joined(needed, x.labels));
  x.array = x.array.to(dtype);
  y.array = y.array.to(dtype);

  const Labels shared = filter(x.labels, y.labels, true);
  const Labels inner = filter(shared, needed, false);
  if (inner.empty()) {
    const Labels labels = filter(needed, joined(x.labels, y.labels), true);
    return {arrange(x, labels) * arrange(y, labels), labels};
  }
  const Labels batch = filter(needed, shared, true);
  const Labels rows = filter(needed, filter(x.labels, shared, false), true);
  const Labels columns = filter(needed, filter(y.labels, shared, false), true);
  const auto as_matrices = [&](const Labelled& operand, const Labels& kept, const Labels& down,
                               const Labels& across) {
    Shape shape = sizes_of(operand, kept);
    shape.push_back(sym::product(sizes_of(operand, down)));
    shape.push_back(sym::product(sizes_of(operand, across)));
    return arrange(operand, joined(joined(kept, down), across)).reshape(shape);
  };
  // Against a single matrix, the rows may stay on several axes.
  const bool spread = batch.empty() && !rows.empty();
  const Array left = spread ? as_matrices(x, {rows.begin(), rows.end() - 1}, {rows.back()}, inner)
                            : as_matrices(x, batch, rows, inner);
  const Array product = matmul(left, as_matrices(y, batch, inner, columns));

  Shape shape(product.shape().begin(), product.shape().begin() + std::ssize(batch));
  for (const Expr& size : sizes_of(x, rows)) shape.push_back(size);
  for (const Expr& size : sizes_of(y, columns)) shape.push_back(size);
  return {product.reshape(shape), joined(joined(batch, rows), columns)};
}

/// `path` lists pairs of operands to contract; each result goes to the end of the list.
Array contract_all(std::vector<Labelled> operands, const Labels& output, const Ints& path = {}) {
  for (size_t step = 0; operands.size() > 1; step += 2) {
    const bool guided = step + 1 < path.size();
    const auto [i, j] =
        guided ? std::minmax({path[step], path[step + 1]}) : std::pair<int64_t, int64_t>(0, 1);
    if (i < 0 || i == j || j >= std::ssize(operands)) fail("the path of einsum is not valid");
    const Labelled x = operands[i];
    const Labelled y = operands[j];
    operands.erase(operands.begin() + j);
    operands.erase(operands.begin() + i);
    Labels needed = output;
    for (const Labelled& rest : operands)
      needed = joined(needed, filter(rest.labels, needed, false));
    operands.insert(guided ? operands.end() : operands.begin(), contract(x, y, needed));
  }
  return arrange(sum_all_but(operands.at(0), output), output);
}

constexpr std::string_view kEllipsis = "...";

Labels parse_labels(std::string_view text, int64_t ellipsis_rank) {
  Labels labels;
  while (!text.empty()) {
    if (text.starts_with(kEllipsis)) {
      for (int64_t axis = -ellipsis_rank; axis < 0; ++axis) labels.push_back(axis);
      text.remove_prefix(kEllipsis.size());
      continue;
    }
    const auto letter = static_cast<unsigned char>(text.front());
    if (std::isalpha(letter) == 0)
      fail("{} is not a valid part of an einsum equation", quote(text));
    labels.push_back(letter);
    text.remove_prefix(1);
  }
  return labels;
}

Datum einsum(Builder& b, const Call& call) {
  std::string equation = call.text("equation", "");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::string given = equation.substr(0, arrow);
  const auto terms = given.empty() ? std::vector<std::string_view>{""} : split(given, ',');
  const Values tensors = call.required_tensors("tensors");
  if (terms.size() != tensors.size())
    fail("equation {} does not fit its operands", quote(equation));

  std::vector<Labelled> operands;
  std::map<int64_t, int> occurrences;
  int64_t ellipsis_rank = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    const Array x(b, tensors[i]);
    const int64_t unnamed = x.rank() - std::ssize(parse_labels(terms[i], 0));
    const Labels labels = parse_labels(terms[i], unnamed);
    if (std::ssize(labels) != x.rank())
      fail("equation {} does not fit its operands", quote(equation));
    for (const int64_t label : labels) ++occurrences[label];
    ellipsis_rank = std::max(ellipsis_rank, unnamed);
    operands.push_back(without_repeats({x, labels}));
  }

  Labels output;
  if (arrow != std::string::npos) {
    output = parse_labels(std::string_view(equation).substr(arrow + 2), ellipsis_rank);
  } else {
    for (const auto& [label, times] : occurrences) {
      if (label < 0 || times == 1) output.push_back(label);
    }
  }
  return contract_all(operands, output, call.integers("path", {}));
}

/// Pairs these axes, and keeps the others of `x` and then those of `y`.
Array contract_axes(const Array& x, const Ints& of_x, const Array& y, const Ints& of_y) {
  if (of_x.size() != of_y.size()) fail("the two lists of axes differ in length");
  const Labels left = all_axes(x);
  Labels right = all_axes(y);
  for (int64_t& label : right) label += x.rank();
  for (size_t i = 0; i < of_x.size(); ++i) right[of_y[i]] = of_x[i];
  return contract_all({{x, left}, {y, right}}, filter(joined(left, right), of_x, false));
}

Datum tensordot(Builder& b, const Call& call) {
  const auto [x, y] = operands(b, call);
  return contract_axes(x, wrap_axes(x, call.integers("dims_self")), y,
                       wrap_axes(y, call.integers("dims_other")));
}

Datum inner(Builder& b, const Call& call) {
  const auto [x, y] = operands(b, call);
  if (x.rank() == 0 || y.rank() == 0) return x * y;
  return contract_axes(x, {x.rank() - 1}, y, {y.rank() - 1});
}

}  // namespace

void register_einsum(Registry& registry) {
  registry.add("aten.einsum", einsum);
  registry.add("aten.tensordot", tensordot);
  registry.add("aten.inner", inner);
}

}  // namespace onnxsmith::aten::math
