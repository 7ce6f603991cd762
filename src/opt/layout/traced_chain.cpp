#include "opt/layout/traced_chain.h"

#include <algorithm>
#include <span>

#include "ops/arguments.h"
#include "sym/rename.h"

namespace onnxsmith::opt::layout {
namespace {

constexpr size_t kMostLinks = 4;
/// There is one trace for each subset of them.
constexpr size_t kMostSymbols = 4;

struct Link {
  /// Exactly one is set.
  std::optional<Ints> order;
  std::optional<Shape> target;
  bool zero_copies = true;
};

std::optional<Link> as_link(const Node* node) {
  if (node == nullptr || !is_shaped(*node)) return std::nullopt;
  if (const auto order = ops::permutation(*node)) return Link{.order = order};
  const auto target = node->is(Op::Reshape) ? ops::known_elements(node->input(1)) : std::nullopt;
  if (!target) return std::nullopt;
  return Link{.target = target, .zero_copies = node->attributes.integer("allowzero", 0) == 0};
}

Shape substituted(Shape shape, std::span<const sym::Binding> bindings) {
  for (Expr& size : shape) size = sym::substitute(size, bindings);
  return shape;
}

/// The shape after each link, as far as it can be told.
struct Trace {
  std::vector<Shape> shapes;
  bool fails = false;
};

/// Adds the shape that a Reshape gives, unless it fails or that cannot be told.
void trace_reshape(const Shape& input, Shape target, bool zero_copies, Trace& trace) {
  Expr known = 1;
  Expr* wildcard = nullptr;
  for (size_t axis = 0; axis < target.size(); ++axis) {
    Expr& size = target[axis];
    if (size == -1 && wildcard == nullptr) {
      wildcard = &size;
      continue;
    }
    if (size != 0 && !sym::known_less(0, size)) return;
    if (size == 0 && zero_copies) {
      trace.fails = axis >= input.size();
      if (trace.fails) return;
      size = input[axis];
    }
    known = known * size;
  }
  const Expr total = sym::product(input);
  if (wildcard != nullptr) {
    const auto rest = known != 0 ? sym::exact_div(total, known) : std::nullopt;
    if (!rest) return;
    *wildcard = *rest;
  } else if (total != known) {
    trace.fails = sym::known_unequal(total, known);
    return;
  }
  trace.shapes.push_back(target);
}

Trace follow(const Shape& source, std::span<const Link> links,
             std::span<const sym::Binding> bindings) {
  Trace trace;
  Shape shape = substituted(source, bindings);
  for (size_t i = 0; i < links.size(); ++i) {
    const Link& link = links[i];
    if (link.order) {
      trace.shapes.push_back(permuted(shape, *link.order));
    } else {
      trace_reshape(shape, substituted(*link.target, bindings), link.zero_copies, trace);
    }
    if (trace.shapes.size() == i) break;
    shape = trace.shapes.back();
  }
  return trace;
}

std::optional<TracedChain> trace_from(Value* source, std::span<const Link> links,
                                      std::span<const Shape> inferred) {
  std::vector<sym::Binding> to_positive, back;
  for (const Expr& size : source->shape()) {
    for (const Expr& symbol : size.symbols()) {
      const auto is_it = [&](const sym::Binding& binding) { return binding.symbol == symbol; };
      if (symbol.range().min < 0) return std::nullopt;
      if (symbol.range().min > 0 || std::any_of(to_positive.begin(), to_positive.end(), is_it)) {
        continue;
      }
      to_positive.push_back({symbol, Expr::unknown({.min = 1})});
      back.push_back({to_positive.back().value, symbol});
    }
  }
  if (to_positive.size() > kMostSymbols) return std::nullopt;

  std::vector<Shape> shapes = follow(source->shape(), links, to_positive).shapes;
  if (shapes.size() < links.size()) return std::nullopt;
  for (Shape& shape : shapes) {
    for (Expr& size : shape) size = sym::rename(size, back);
  }
  if (std::equal(shapes.begin(), shapes.end(), inferred.begin())) return std::nullopt;

  TracedChain chain = {.rearrangement = Rearrangement(source), .holds_when_empty = true};
  for (size_t i = 0; i < links.size(); ++i) {
    if (!links[i].order) {
      chain.rearrangement.view(shapes[i]);
    } else if (!chain.rearrangement.transpose(*links[i].order)) {
      return std::nullopt;
    }
  }
  for (size_t zeros = 1; zeros < size_t{1} << to_positive.size(); ++zeros) {
    std::vector<sym::Binding> bindings = to_positive;
    for (size_t i = 0; i < bindings.size(); ++i) {
      if ((zeros >> i & 1U) != 0) bindings[i].value = 0;
    }
    const Trace trace = follow(source->shape(), links, bindings);
    const bool agrees = trace.shapes.size() == links.size() &&
                        trace.shapes.back() == substituted(shapes.back(), bindings);
    if (!trace.fails && !agrees) chain.holds_when_empty = false;
  }
  return chain;
}

}  // namespace

std::optional<TracedChain> traced_chain(const Node& last) {
  std::vector<Link> links;
  std::vector<Shape> inferred;
  std::optional<TracedChain> found;
  const Node* node = &last;
  while (links.size() < kMostLinks && !found) {
    const auto link = as_link(node);
    if (!link) break;
    links.insert(links.begin(), *link);
    inferred.insert(inferred.begin(), node->output()->shape());
    const bool has_computed_target = link->target && node->input(1)->constant() == nullptr;
    if (links.size() > 1 && has_computed_target)
      found = trace_from(node->input(0), links, inferred);
    node = node->input(0)->producer();
  }
  return found;
}

}  // namespace onnxsmith::opt::layout
