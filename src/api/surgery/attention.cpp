#include "api/surgery/attention.h"

#include <algorithm>
#include <array>
#include <span>
#include <unordered_set>

#include "api/surgery/parts.h"
#include "opt/attention/block.h"
#include "opt/attention/trace.h"
#include "opt/layout/rearrangement.h"

namespace onnxsmith::api::surgery {
namespace {

namespace attention = opt::attention;
using ir::Op;

/// The one node that reads more than the value's shape; else null.
ir::Node* data_reader(const ir::Value& value) {
  std::vector<ir::Node*> nodes = readers(value);
  std::erase_if(nodes, [](const ir::Node* node) { return node->is(Op::Shape); });
  return nodes.size() == 1 && !value.is_graph_output() ? nodes[0] : nullptr;
}

ir::Node* last_transpose(const attention::Block& block) {
  ir::Node* node = data_reader(*block.output);
  while (node != nullptr && node->is(Op::Reshape)) node = data_reader(*node->output());
  if (node == nullptr || !node->is(Op::Transpose) || block.softmax == nullptr) return nullptr;
  const auto by_head =
      attention::View::of(block.output)
          .transposed(opt::layout::inverse_order(block.result_order))
          .reshaped({block.batch, block.query.count, block.query.length, block.value.size});
  return by_head && attention::trace(node->output()) == by_head->transposed(attention::kByToken)
             ? node
             : nullptr;
}

std::optional<AttentionSite> site_at(ir::Node& root) {
  const auto block = attention::recognize(root).block;
  if (!block || block->is_masked() || !block->row_factors.empty()) return std::nullopt;
  const std::array parts = {block->query, block->key, block->value};
  if (!block->query.projection || !attention::share_input(std::span(parts).last(2)))
    return std::nullopt;
  return AttentionSite{.root = &root,
                       .query = block->query.projection->product,
                       .key = block->key.projection->product,
                       .value = block->value.projection->product,
                       .last = last_transpose(*block),
                       .heads = block->query.count,
                       .head_size = block->query.size,
                       .is_self = attention::share_input(parts),
                       .has_bias = std::ranges::any_of(parts, [](const attention::Heads& part) {
                         return part.projection->bias.has_value();
                       })};
}

/// The Shape nodes that read a value between the projections and `end`.
std::vector<ir::Node*> measuring_nodes(const AttentionSite& site, ir::Value& end) {
  std::vector<ir::Node*> found;
  std::unordered_set<const ir::Value*> seen;
  for (ir::Values open = {&end}; !open.empty();) {
    const ir::Value* value = open.back();
    open.pop_back();
    ir::Node* node = value != nullptr ? value->producer() : nullptr;
    if (node == nullptr || !is_float(value->dtype()) || !seen.insert(value).second) continue;
    for (ir::Node* reader : readers(*value)) {
      if (reader->is(Op::Shape)) found.push_back(reader);
    }
    if (node != site.query && node != site.key && node != site.value)
      open.insert(open.end(), node->inputs().begin(), node->inputs().end());
  }
  return found;
}

/// The result of the plugin, from a view of it.
ir::Value* plugin_result(ir::Value* value) {
  while (value->producer(Op::Other) == nullptr) value = value->producer()->input(0);
  return value;
}

}  // namespace

std::vector<AttentionSite> find_attention(const ir::Model& model) {
  const std::vector<Op> roots = attention::block_roots();
  std::vector<AttentionSite> sites;
  for (ir::Node* node : ir::all_nodes(model.graph())) {
    if (std::ranges::count(roots, node->op()) == 0) continue;
    if (const auto site = site_at(*node)) sites.push_back(*site);
  }
  return sites;
}

rewrite::Rule leaving_no_trace(rewrite::Rule plugin_rule) {
  plugin_rule.apply = [apply = plugin_rule.apply](emit::Builder& b, ir::Node& root) {
    const auto site = site_at(root);
    rewrite::Outcome outcome = site ? apply(b, root) : rewrite::no_match();
    if (outcome.patch.size() != 1) return outcome;
    if (site->last != nullptr)
      outcome.patch[0] = {site->last->output(), plugin_result(outcome.patch[0].to)};
    for (ir::Node* shape : measuring_nodes(*site, *outcome.patch[0].from)) {
      emit::Builder there(*shape);
      const auto sizes = shape->output()->contents;
      const auto is_computable = [&](const sym::Expr& size) { return there.can_compute(size); };
      if (sizes && std::ranges::all_of(*sizes, is_computable))
        outcome.patch.push_back({shape->output(), there.vector(*sizes)});
    }
    return outcome;
  };
  return plugin_rule;
}

}  // namespace onnxsmith::api::surgery
