// Many models cannot run with an empty axis: Reshape(x, [batch, heads, width, length]) of an `x` of
// rank 3 fails at length 0, which would copy a fourth size. Facts need only hold for runs that do
// not fail, so such a size is positive everywhere, also before that node.
#include <algorithm>

#include "ops/infer/inference.h"

namespace onnxsmith::ops {
namespace {

/// The sizes at which a Reshape fails on a 0: it cannot copy that axis, or work out a -1 beside it.
Elements reshape_needs(const ir::Node& node) {
  const auto* allow_zero = node.attributes.get<int64_t>("allowzero");
  if (node.input(1) == nullptr || (allow_zero != nullptr && *allow_zero != 0)) return {};
  const auto& target = node.input(1)->contents;
  const Shape& result = node.output()->shape();
  if (!target || target->size() != result.size()) return {};
  const bool has_wildcard = std::ranges::count(*target, Expr(-1)) > 0;
  Elements sizes;
  for (size_t axis = 0; axis < result.size(); ++axis) {
    const Expr& entry = (*target)[axis];
    if (entry.range().min >= 0 && axis >= node.input(0)->shape().size()) {
      sizes.push_back(entry);
    } else if (has_wildcard && entry != -1) {
      sizes.push_back(result[axis]);
    }
  }
  return sizes;
}

/// The sizes that are positive whenever the node runs.
Elements positive_sizes(const ir::Node& node) {
  const auto has_shape = [](const ir::Value* value) {
    return value != nullptr && value->has_shape();
  };
  if (!has_shape(node.input(0)) || !has_shape(node.output())) return {};
  const auto spatial = [](const Shape& shape) {
    return Elements(shape.begin() + std::min<int64_t>(2, std::ssize(shape)), shape.end());
  };
  switch (node.op()) {
    case Op::Reshape:
      return reshape_needs(node);
    case Op::Conv:
      return spatial(node.output()->shape());
    default:
      return {};
  }
}

}  // namespace

bool sizes_an_input(const ir::Model& model, const Expr& symbol) {
  const auto source = model.source(symbol);
  return source && !source->is_element && source->value->producer() == nullptr &&
         source->value->graph() == &model.graph();
}

std::vector<sym::Binding> find_positive_sizes(const ir::Model& model) {
  std::vector<sym::Binding> found;
  // A runtime need not run a node on which no output depends.
  std::vector<bool> needed(model.node_count());
  needed[model.graph().end().id()] = true;
  for (const ir::Node* node = &model.graph().end(); node != nullptr; node = node->previous()) {
    if (!needed[node->id()]) continue;
    for (const ir::Value* input : node->inputs()) {
      if (input != nullptr && input->producer() != nullptr) needed[input->producer()->id()] = true;
    }
    for (const Expr& size : positive_sizes(*node)) {
      for (const Expr& symbol : size.symbols()) {
        const sym::Binding zero = {symbol, 0};
        if (symbol.range().min != 0 || !sizes_an_input(model, symbol)) continue;
        if (std::ranges::count(found, symbol, &sym::Binding::symbol) > 0) continue;
        if (sym::substitute(size, {&zero, 1}).range().max > 0) continue;
        sym::Symbol positive = *symbol.as_symbol();
        positive.range.min = 1;
        found.push_back({symbol, Expr::symbol(std::move(positive))});
      }
    }
  }
  return found;
}

}  // namespace onnxsmith::ops
