#include "opt/structure/facts.h"

#include <algorithm>
#include <unordered_set>

#include "rewrite/patch.h"

namespace onnxsmith::opt::structure {
namespace {

constexpr int kLongestChainOfMoves = 8;

bool only_moves_elements(Op op) {
  using enum Op;
  return op == Expand || op == Flatten || op == Gather || op == Reshape || op == Slice ||
         op == Split || op == Squeeze || op == Tile || op == Transpose || op == Unsqueeze;
}

std::optional<double> uniform_value(const Tensor& tensor) {
  return is_arithmetic(tensor.dtype()) ? tensor.uniform_value() : std::nullopt;
}

}  // namespace

std::optional<Ints> static_dims(const Value& value) {
  if (!value.has_shape() || !std::ranges::all_of(value.shape(), &Expr::is_constant))
    return std::nullopt;
  return sym::constants(value.shape());
}

std::optional<double> uniform_value(const Value* value) {
  for (int step = 0; value != nullptr && step < kLongestChainOfMoves; ++step) {
    if (const Tensor* tensor = value->constant()) return uniform_value(*tensor);
    const Node* producer = value->producer();
    if (producer == nullptr) break;
    if (producer->is(Op::ConstantOfShape)) {
      const Tensor* filler = producer->attributes.get<Tensor>("value");
      return filler != nullptr ? uniform_value(*filler) : 0.0;
    }
    if (!only_moves_elements(producer->op())) break;
    value = producer->input(0);
  }
  return std::nullopt;
}

bool absorbs(const Value& x, const Value& other) {
  if (&x == &other) return true;
  if (!other.has_shape() || other.rank() > (x.has_shape() ? x.rank() : 0)) return false;
  for (int64_t axis = -other.rank(); axis < 0; ++axis) {
    const Expr& size = x.dim(axis);
    // Only a size of 1 can grow.
    if (other.dim(axis) != 1 && other.dim(axis) != size && !sym::known_unequal(size, 1))
      return false;
  }
  return true;
}

bool may_be_forwarded(const Value& value) {
  constexpr int kFirstWithAnyIdentity = 16;
  const bool is_container =
      value.type.kind == ir::Type::Kind::Sequence || value.type.kind == ir::Type::Kind::Optional;
  return !is_container || value.graph()->opset >= kFirstWithAnyIdentity || !value.is_graph_output();
}

std::vector<const Node*> dying_nodes(const Outcome& outcome) {
  std::vector<const Node*> dying = rewrite::dying_nodes(outcome.patch);
  // One that still stands carries a graph's output, and the writer would put it back.
  std::erase_if(dying, [](const Node* node) { return node->is(Op::Identity); });
  return dying;
}

std::vector<const Node*> NodeBalance::added(const Outcome& outcome) const {
  std::vector<const Node*> nodes;
  std::unordered_set<const Node*> seen;
  const auto note = [&](const Value* value) {
    const Node* producer = value != nullptr ? value->producer() : nullptr;
    if (producer != nullptr && producer->id() >= first_new_id_ && seen.insert(producer).second) {
      nodes.push_back(producer);
    }
  };
  for (const rewrite::Replacement& replacement : outcome.patch) note(replacement.to);
  for (size_t next = 0; next < nodes.size();) std::ranges::for_each(nodes[next++]->inputs(), note);
  return nodes;
}

int64_t NodeBalance::saved(const Outcome& outcome) const {
  return std::ssize(dying_nodes(outcome)) - std::ssize(added(outcome));
}

}  // namespace onnxsmith::opt::structure
