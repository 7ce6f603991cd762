// Einsum before opset 12: operands are multiplied one after the other, as matrices.
#include <algorithm>
#include <cctype>

#include "opt/opset/move.h"

namespace onnxsmith::opt::opset {
namespace {

/// The axes of an ellipsis get the codes from 1 on, counted from the last. They precede all
/// letters.
using Labels = std::string;
constexpr int64_t kMostEllipsisAxes = 32;

struct Term {
  Array array;
  Labels labels;

  Shape dims(const Labels& chosen) const {
    Shape sizes;
    for (const char label : chosen)
      sizes.push_back(array.dim(static_cast<int64_t>(labels.find(label))));
    return sizes;
  }
  Array in_order(const Labels& order) const {
    Ints axes;
    for (const char label : order) axes.push_back(static_cast<int64_t>(labels.find(label)));
    return array.transpose(axes);
  }
};

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

Labels only(Labels labels, const Labels& others, bool shared) {
  std::erase_if(labels, [&](char label) { return has(others, label) != shared; });
  return labels;
}

Labels parse_term(std::string_view text, int64_t rank) {
  Labels labels(text);
  const size_t dots = labels.find("...");
  if (dots != Labels::npos) labels.erase(dots, 3);
  const int64_t hidden = rank - std::ssize(labels);
  const auto is_letter = [](unsigned char c) { return std::isalpha(c) != 0; };
  if (!std::ranges::all_of(labels, is_letter) || hidden < 0 ||
      hidden > (dots == Labels::npos ? 0 : kMostEllipsisAxes)) {
    fail("its equation does not fit its operands");
  }
  for (int64_t i = 1; i <= hidden; ++i) labels.insert(dots, 1, static_cast<char>(i));
  for (const char label : labels) {
    if (std::ranges::count(labels, label) > 1) unsupported("a diagonal needs Einsum");
  }
  return labels;
}

Term sum_all_but(const Term& term, const Labels& needed) {
  Ints axes;
  for (const char label : only(term.labels, needed, false))
    axes.push_back(static_cast<int64_t>(term.labels.find(label)));
  return {axes.empty() ? term.array : term.array.sum(axes), only(term.labels, needed, true)};
}

Shape joined(Shape first, const Shape& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Each has only labels that the other has too, or that are `needed` later.
Term multiply(const Term& a, const Term& b, const Labels& needed) {
  const Labels shared = only(a.labels, b.labels, true);
  const Labels batch = only(shared, needed, true);
  const Labels summed = only(shared, needed, false);
  const Labels rows = only(a.labels, shared, false);
  const Labels columns = only(b.labels, shared, false);
  Shape inner = a.dims(summed);
  for (size_t i = 0; i < inner.size(); ++i) inner[i] = sym::broadcast(inner[i], b.dims(summed)[i]);
  const auto as_matrices = [&](const Term& term, const Labels& own) {
    const Shape outer = term.dims(batch);
    return term.in_order(batch + own + summed)
        .expand(joined(joined(outer, term.dims(own)), inner))
        .reshape(joined(outer, {sym::product(term.dims(own)), sym::product(inner)}));
  };
  const Array left = as_matrices(a, rows);
  const Array product = matmul(left, as_matrices(b, columns).swap_axes(-1, -2));
  const Shape outer(product.shape().begin(), product.shape().end() - 2);
  return {product.reshape(joined(joined(outer, a.dims(rows)), b.dims(columns))),
          batch + rows + columns};
}

Values einsum(Move& move) {
  if (!move.falls_below(12)) return {};
  std::string equation = move.node.attributes.text("equation", "");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const auto texts = split(std::string_view(equation).substr(0, arrow), ',');
  if (texts.size() != move.node.inputs().size()) fail("its equation does not fit its operands");
  std::vector<Term> terms;
  Labels all;
  for (size_t i = 0; i < texts.size(); ++i) {
    terms.push_back({move.input(i), parse_term(texts[i], move.input(i).rank())});
    all += terms.back().labels;
  }
  // Without an arrow: the ellipsis, then the letters that stand once, in the order of the alphabet.
  std::string wanted = "...";
  for (char letter = 'A'; letter <= 'z'; ++letter) {
    if (std::ranges::count(all, letter) == 1) wanted += letter;
  }
  if (arrow != std::string::npos) wanted = equation.substr(arrow + 2);
  const Labels result = parse_term(wanted, move.node.output()->rank());
  if (!only(result, all, false).empty()) fail("its equation does not fit its operands");

  const auto needed_from = [&](size_t first) {
    Labels needed = result;
    for (size_t i = first; i < terms.size(); ++i) needed += terms[i].labels;
    return needed;
  };
  Term total = sum_all_but(terms[0], needed_from(1));
  for (size_t i = 1; i < terms.size(); ++i) {
    const Labels needed = needed_from(i + 1);
    total = multiply(total, sum_all_but(terms[i], needed + total.labels), needed);
  }
  return {total.in_order(result).value()};
}

}  // namespace

void add_einsum(Respellings& all) { all.add({Op::Einsum}, einsum); }

}  // namespace onnxsmith::opt::opset
