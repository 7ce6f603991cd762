// Sizes that have to be computed at run time are computed in fewer nodes, and from the values that
// define them. That also leaves an intermediate result with one reader, as fusions need it.
#include <algorithm>
#include <unordered_set>

#include "emit/arithmetic.h"
#include "emit/layout.h"
#include "ops/schema.h"
#include "opt/structure/facts.h"

namespace onnxsmith::opt::structure {
namespace {

constexpr size_t kLargestNetwork = 128;
constexpr int kFarthestMove = 64;

bool holds_sizes(const Value* value) {
  return value != nullptr && value->contents && value->has_shape() && value->rank() <= 1 &&
         is_integer(value->dtype());
}

/// Whether the value could be computed from its symbols alone, where it stands.
bool is_rebuildable(const Value* value) {
  if (!holds_sizes(value)) return false;
  const Builder b(*value->producer());
  return std::ranges::all_of(*value->contents,
                             [&](const Expr& size) { return b.can_compute(size); });
}

Value* rebuild_scalar(Builder& b, const Expr& size) {
  const auto source = size.as_symbol() != nullptr ? b.model().source(size) : std::nullopt;
  // Where Shape gives all sizes anyway, Gather saves the Squeeze.
  if (source && !source->is_element && b.anchor().sees(*source->value) &&
      !ops::has_attribute(Op::Shape, b.opset(), "start")) {
    return emit::select(b, b.op(Op::Shape, {source->value}), 0, source->index);
  }
  return b.integer(size);
}

Outcome rebuild(const Values& values) {
  Outcome outcome;
  for (Value* value : values) {
    Builder b(*value->producer());
    const Shape sizes = *value->contents;
    Value* rebuilt = value->rank() == 0 ? rebuild_scalar(b, sizes.at(0)) : b.vector(sizes);
    outcome.patch.push_back({value, emit::cast(b, rebuilt, value->dtype())});
  }
  return outcome;
}

Outcome shorten_size_arithmetic(Builder& b, Node& node) {
  Value* value = node.output();
  if (node.outputs().size() != 1 || !is_rebuildable(value)) return no_match();
  // What takes no new node at all is found by `merge_equal_sizes`.
  if (dying_nodes(replace(node, nullptr)).size() < 2) return no_match();
  const NodeBalance balance(b);
  const Outcome outcome = rebuild({value});
  return balance.saved(outcome) > 0 ? outcome : no_match();
}

/// The values through which sizes leave the arithmetic that follows `start`, in the order of their
/// discovery. Empty if there is too much of it, or if it only puts `start` together again, which
/// `merge_equal_sizes` undoes at no cost.
Values exits_of_network(Value* start, bool (*belongs)(const Value*)) {
  Values network = {start};
  std::unordered_set<const Value*> seen = {start};
  Values exits;
  for (size_t next = 0; next < network.size(); ++next) {
    if (network.size() > kLargestNetwork) return {};
    Value* value = network[next];
    bool leaves = false;
    for (const ir::Use& use : value->uses()) {
      Value* result = use.node->outputs().size() == 1 ? use.node->output() : nullptr;
      if (seen.contains(result)) continue;
      if (use.node->subgraphs().empty() && belongs(result)) {
        if (result->contents == start->contents && result->rank() == start->rank() &&
            result->dtype() == start->dtype())
          return {};
        seen.insert(result);
        network.push_back(result);
      } else {
        leaves = true;
      }
    }
    if (leaves) exits.push_back(value);
  }
  return exits;
}

bool is_defined_before(const Value& value, const Value& other) {
  return other.producer() != nullptr && other.producer()->sees(value);
}

/// The earliest value of the same shape from which `x` is computed, among those that no fusion
/// would remove: inputs, and values with several readers.
Value* earliest_with_same_shape(Value* x) {
  const auto reads_data = [](const ir::Use& use) {
    return !use.node->is(Op::Shape) && !use.node->is(Op::Size);
  };
  Value* best = x;
  bool only_measured = std::ranges::none_of(x->uses(), reads_data);
  for (int step = 0; step < kFarthestMove && x->producer() != nullptr; ++step) {
    const Node& producer = *x->producer();
    // A shape of unknown rank is kept by an elementwise function, too.
    const bool is_unary = producer.inputs().size() == 1 && ops::is_pointwise(producer.op());
    const auto same = std::ranges::find_if(producer.inputs(), [&](const Value* input) {
      return input != nullptr &&
             (is_unary || (x->has_shape() && input->type.shape == x->type.shape));
    });
    if (same == producer.inputs().end()) break;
    x = *same;
    if (only_measured || x->producer() == nullptr ||
        std::ranges::count_if(x->uses(), reads_data) > 1)
      best = x;
    only_measured = false;
  }
  return best;
}

Outcome read_sizes_at_source(Builder& b, Node& node) {
  if (node.input(0) == nullptr || !is_rebuildable(node.output())) return no_match();
  // The first test is cheap, and a much-read Shape is visited whenever it loses a reader.
  if (exits_of_network(node.output(), holds_sizes).empty()) return no_match();
  const NodeBalance balance(b);
  Outcome outcome = rebuild(exits_of_network(node.output(), is_rebuildable));
  const std::vector<const Node*> dying = dying_nodes(outcome);
  const std::vector<const Node*> added = balance.added(outcome);
  if (added.size() < dying.size()) return outcome;

  const auto reads_earlier = [&](const Node* made) {
    return !made->is(Op::Shape) || is_defined_before(*made->input(0), *node.input(0));
  };
  const bool moves = std::ranges::count(dying, &node) > 0 && node.input(0)->producer() != nullptr &&
                     std::ranges::all_of(added, reads_earlier);
  if (!moves) return no_match();
  return added.size() == dying.size() ? outcome : refuse("that would take more nodes");
}

Outcome measure_earlier_value(Builder& b, Node& node) {
  if (node.input(0) == nullptr) return no_match();
  Value* earlier = earliest_with_same_shape(node.input(0));
  return earlier != node.input(0) ? replace(node, b.copy(node, {earlier})) : no_match();
}

}  // namespace

void add_size_arithmetic_rules(Rules& rules) {
  rules.push_back(
      {"read_sizes_at_source",
       "Shape(y), and all computed from it -> the same from the values that define the sizes",
       Exactness::Exact,
       {Op::Shape, Op::Size},
       read_sizes_at_source});
  rules.push_back({"measure_earlier_value",
                   "Shape(f(x)) -> Shape(x), where f keeps the shape",
                   Exactness::Exact,
                   {Op::Shape, Op::Size},
                   measure_earlier_value});
  rules.push_back({"shorten_size_arithmetic",
                   "A chain that computes sizes -> a shorter one for the same formula",
                   Exactness::Exact,
                   {},
                   shorten_size_arithmetic});
}

}  // namespace onnxsmith::opt::structure
