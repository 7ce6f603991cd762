#include "opt/attention/sizes.h"

#include <algorithm>

#include "ops/arguments.h"
#include "opt/attention/product.h"
#include "opt/layout/families.h"

namespace onnxsmith::opt::attention {
namespace {

constexpr size_t kMostLooks = 64;

std::optional<Shape> shape_unless_empty(const Node& reshape) {
  auto shape = ops::known_elements(reshape.input(1));
  if (!shape) return std::nullopt;
  const Shape& input = reshape.input(0)->shape();
  Expr known = 1;
  Expr* wildcard = nullptr;
  for (size_t axis = 0; axis < shape->size(); ++axis) {
    Expr& size = (*shape)[axis];
    if (size == -1 && wildcard == nullptr) {
      wildcard = &size;
      continue;
    }
    if (!sym::known_at_most(0, size) || (size == 0 && axis >= input.size())) return std::nullopt;
    if (size == 0 && reshape.attributes.integer("allowzero", 0) == 0) size = input[axis];
    known = known * size;
  }
  const auto rest = sym::exact_div(sym::product(input), known);
  if (!rest || (wildcard == nullptr && *rest != 1)) return std::nullopt;
  if (wildcard != nullptr) *wildcard = *rest;
  return shape;
}

/// Whether the product has a factor that is computed, with no other product, from a Softmax.
bool weighs_values(const Node& product) {
  Values open = product.inputs();
  for (size_t i = 0; i < std::min(open.size(), kMostLooks); ++i) {
    const Node* node =
        open[i] != nullptr && is_float(open[i]->dtype()) ? open[i]->producer() : nullptr;
    if (node == nullptr || as_product(*node)) continue;
    if (node->is(Op::Softmax)) return true;
    open.insert(open.end(), node->inputs().begin(), node->inputs().end());
  }
  return false;
}

/// Whether the node leads, through no layer with a weight, to the product with the values.
bool is_in_block(const Node& start) {
  std::vector<const Node*> nodes = {&start};
  for (size_t i = 0; i < std::min(nodes.size(), kMostLooks); ++i) {
    const Node& node = *nodes[i];
    if (node.is(Op::Conv) || (as_product(node) && node.input(1)->constant() != nullptr)) continue;
    if (as_product(node) && weighs_values(node)) return true;
    for (const Value* output : node.outputs()) {
      if (output == nullptr || nodes.size() > kMostLooks || output->contents) continue;
      for (const ir::Use& use : output->uses()) {
        if (nodes.size() <= kMostLooks && std::ranges::count(nodes, use.node) == 0)
          nodes.push_back(use.node);
      }
    }
  }
  return false;
}

/// A Shape of the scores would keep them alive beside the fused operator.
Outcome measure_inputs(Builder& b, const Node& node) {
  const auto& sizes = node.output()->contents;
  const Node* measured = node.input(0) != nullptr ? node.input(0)->producer() : nullptr;
  if (!sizes || measured == nullptr || !is_float(node.input(0)->dtype())) return no_match();
  for (const Expr& size : *sizes) {
    for (const Expr& symbol : size.symbols()) {
      const auto source = b.model().source(symbol);
      if (!source || source->value->producer() != nullptr) return no_match();
    }
  }
  return is_in_block(*measured) ? replace(node, b.vector(*sizes)) : no_match();
}

}  // namespace

Outcome settle_sizes(Builder& b, Node& node) {
  if (node.is(Op::Shape)) return measure_inputs(b, node);
  if (!layout::is_shaped(node) || !is_float(node.output()->dtype())) return no_match();
  const auto shape = shape_unless_empty(node);
  if (!shape || *shape == node.output()->shape() || !is_in_block(node)) return no_match();
  return replace(node, emit::reshape(b, node.input(0), *shape));
}

}  // namespace onnxsmith::opt::attention
