#include "opt/arithmetic/ledger.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>

#include "ops/cost.h"
#include "opt/layout/rearrangement.h"

namespace onnxsmith::opt::arithmetic {
namespace {

/// What a dynamic size is taken to be. The first is the typical one.
constexpr std::array<int64_t, 3> kSizes = {64, 1, 4096};
// In multiply-adds.
constexpr double kByteCost = 2;
constexpr double kNodeCost = 256;
/// A patch that saves no node must save this share of the work that it replaces. A smaller gain
/// is lost in what the count does not see, such as a runtime's own fusions.
constexpr double kLeastGain = 1.0 / 32;
/// Of the file, for each patch.
constexpr double kMostAddedBytes = 64 << 10;

// Examples are not used: a file does not keep them, and a second run must decide the same.
double evaluate(const Expr& expr, int64_t size);

double evaluate(const sym::Factor& factor, int64_t size) {
  using Kind = sym::Factor::Kind;
  if (factor.kind == Kind::Symbol) {
    const sym::Range range = factor.left.range();
    return static_cast<double>(std::clamp(size, range.min, range.max));
  }
  const double left = evaluate(factor.left, size);
  const double right = evaluate(factor.right, size);
  if (factor.kind == Kind::FloorDiv) return right == 0 ? 0 : std::floor(left / right);
  return factor.kind == Kind::Min ? std::min(left, right) : std::max(left, right);
}

double evaluate(const Expr& expr, int64_t size) {
  double sum = 0;
  for (const sym::Term& term : expr.terms()) {
    auto product = static_cast<double>(term.coefficient);
    for (const sym::Factor& factor : term.factors) product *= evaluate(factor, size);
    sum += product;
  }
  return sum;
}

std::optional<Expr> traffic(const Node& node) {
  if (layout::is_view(node) || layout::holds_sizes(node.output())) return 0;
  if (!node.is(Op::Slice) && !node.is(Op::Gather)) return ops::bytes_moved(node);
  const auto picked = ops::byte_size(*node.output());
  return picked ? std::optional(2 * *picked) : std::nullopt;
}

/// Whether it is computed once, by folding or when the model is loaded.
bool is_fixed(const Node* node, int depth = 3) {
  return node != nullptr && depth >= 0 && std::ranges::all_of(node->inputs(), [&](const Value* x) {
           return x == nullptr || x->constant() != nullptr || is_fixed(x->producer(), depth - 1);
         });
}

struct Work {
  std::array<double, kSizes.size()> multiply_adds = {};
  double bytes = 0;
  double nodes = 0;

  double cost() const { return multiply_adds[0] + kByteCost * bytes + kNodeCost * nodes; }
};

std::optional<Work> count(const std::vector<const Node*>& nodes) {
  Work work;
  for (const Node* node : nodes) {
    if (is_fixed(node)) continue;
    const auto products = ops::multiply_adds(*node);
    const auto bytes = traffic(*node);
    if (!products || !bytes) return std::nullopt;
    for (size_t i = 0; i < kSizes.size(); ++i)
      work.multiply_adds[i] += std::max(evaluate(*products, kSizes[i]), 0.0);
    work.bytes += std::max(evaluate(*bytes, kSizes[0]), 0.0);
    ++work.nodes;
  }
  return work;
}

/// The bytes of the constants, from an id on, that no other nodes read.
double private_weights(const std::vector<const Node*>& nodes, size_t first_id) {
  std::unordered_map<const Value*, size_t> uses;
  double bytes = 0;
  for (const Node* node : nodes) {
    for (const Value* input : node->inputs()) {
      if (input != nullptr && input->constant() != nullptr && input->id() >= first_id &&
          ++uses[input] == input->uses().size()) {
        bytes += static_cast<double>(input->constant()->byte_size());
      }
    }
  }
  return bytes;
}

}  // namespace

Outcome Ledger::if_less_work(Outcome outcome) const { return judge(std::move(outcome), true); }

Outcome Ledger::if_surely_less_work(Outcome outcome) const {
  return judge(std::move(outcome), false);
}

Outcome Ledger::judge(Outcome outcome, bool bytes_buy_nodes) const {
  if (outcome.patch.empty()) return outcome;
  const std::vector<const Node*> going = structure::dying_nodes(outcome);
  const std::vector<const Node*> coming = balance_.added(outcome);
  const auto before = count(going);
  const auto after = count(coming);
  if (!before || !after) return refuse("the sizes are not known");

  for (size_t i = 0; i < kSizes.size(); ++i) {
    if (after->multiply_adds[i] > before->multiply_adds[i]) return refuse(kNoLessWork);
  }
  const double margin = after->nodes < before->nodes ? 0 : kLeastGain;
  if (after->cost() >= before->cost() * (1 - margin)) return refuse(kNoLessWork);
  if (!bytes_buy_nodes && after->nodes > before->nodes &&
      after->multiply_adds[0] == before->multiply_adds[0]) {
    return refuse(kNoLessWork);
  }
  if (private_weights(coming, first_new_value_) > private_weights(going, 0) + kMostAddedBytes)
    return refuse("a shared weight would be stored twice");
  return outcome;
}

}  // namespace onnxsmith::opt::arithmetic
