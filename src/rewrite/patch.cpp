#include "rewrite/patch.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace onnxsmith::rewrite {
namespace {

constexpr size_t kMostDyingNodes = 256;

bool contradict(const ir::Type& a, const ir::Type& b) {
  if (a.dtype != b.dtype && a.dtype != DType::Unknown && b.dtype != DType::Unknown) return true;
  if (!a.shape || !b.shape) return false;
  return !std::ranges::equal(*a.shape, *b.shape, [](const sym::Expr& x, const sym::Expr& y) {
    return x == y || !x.is_constant() || !y.is_constant();
  });
}

/// Keeps the older expression wherever the newer one is less telling.
void merge(std::optional<ir::Shape>& newer, const std::optional<ir::Shape>& older,
           const Watermark& mark) {
  if (!older) return;
  if (!newer) newer = older;
  if (newer->size() != older->size()) return;
  const auto is_new = [&](const sym::Expr& symbol) { return symbol.as_symbol()->id > mark.symbol; };
  for (size_t i = 0; i < older->size(); ++i) {
    sym::Expr& expr = (*newer)[i];
    if (expr.is_constant() || expr == (*older)[i]) continue;
    if ((*older)[i].is_constant() || std::ranges::any_of(expr.symbols(), is_new))
      expr = (*older)[i];
  }
}

}  // namespace

Watermark::Watermark(const ir::Model& model)
    : nodes(model.node_count()), values(model.value_count()), symbol(sym::newest_symbol_id()) {}

void drop_idle(std::vector<Replacement>& patch, const Watermark& mark) {
  std::erase_if(patch, [&](const Replacement& replacement) {
    const auto [from, to] = replacement;
    if (from == to) return true;
    if (to == nullptr) return false;
    const ir::Node* old = from->producer();
    const ir::Node* made = to->producer();
    return old != nullptr && made != nullptr && made->id() >= mark.nodes &&
           made->type_name() == old->type_name() && made->inputs() == old->inputs() &&
           made->attributes == old->attributes && to->index() == from->index() &&
           std::ranges::equal(made->outputs(), old->outputs(),
                              [](auto* a, auto* b) { return (a == nullptr) == (b == nullptr); });
  });
}

std::string_view find_fault(const std::vector<Replacement>& patch) {
  for (const auto& [from, to] : patch) {
    if (to == nullptr) {
      if (from->unused()) continue;
      return "an output that is read would be left out";
    }
    if (contradict(from->type, to->type)) return "the new value would have another type or shape";
    for (const ir::Use& use : from->uses()) {
      if (!use.node->sees(*to)) return "the new value would come after a reader of the old one";
    }
  }
  return {};
}

std::vector<const ir::Node*> dying_nodes(const std::vector<Replacement>& patch) {
  std::unordered_map<const ir::Value*, size_t> lost_uses;
  std::unordered_set<const ir::Value*> kept;
  std::vector<const ir::Node*> suspects;
  for (const auto& [from, to] : patch) {
    kept.insert(to);
    lost_uses[from] = from->uses().size();
    suspects.push_back(from->producer());
  }
  const auto is_dead = [&](const ir::Value* value) {
    return value == nullptr || (!kept.contains(value) && lost_uses[value] >= value->uses().size());
  };
  std::vector<const ir::Node*> dying;
  while (!suspects.empty() && dying.size() < kMostDyingNodes) {
    const ir::Node* node = suspects.back();
    suspects.pop_back();
    if (node == nullptr || !std::ranges::all_of(node->outputs(), is_dead) ||
        std::ranges::find(dying, node) != dying.end()) {
      continue;
    }
    dying.push_back(node);
    for (const ir::Value* input : node->inputs()) {
      if (input == nullptr) continue;
      ++lost_uses[input];
      suspects.push_back(input->producer());
    }
  }
  return dying;
}

void hand_over(const Replacement& replacement, const Watermark& mark) {
  const auto [from, to] = replacement;
  if (to->id() < mark.values) return;
  if (to->name.empty()) to->name = from->name;
  ir::Node* made = to->producer();
  if (made == nullptr) return;

  const ir::Node* old = from->producer();
  if (made->name.empty() && old != nullptr && old->op() == made->op()) made->name = old->name;
  if (to->type.kind == ir::Type::Kind::Unknown) to->type = from->type;
  if (to->dtype() == DType::Unknown) to->type.dtype = from->dtype();
  merge(to->type.shape, from->type.shape, mark);
  merge(to->contents, from->contents, mark);
}

}  // namespace onnxsmith::rewrite
