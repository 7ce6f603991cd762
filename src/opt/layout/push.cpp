// Pushes a Transpose or a view downstream, through a whole region at once, to where it cancels:
//
//   t = Transpose(x)   a = Add(t, Transpose(y))   r = Relu(a)   z = Transpose(r)
//   z = Relu(Add(x, y))
//
// The region grows node by node in the graph's order, while a tally keeps how many nodes moving it
// would add. It moves as far as where the tally was lowest, and only if that is below zero.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "ops/arguments.h"
#include "opt/layout/broadcasts.h"
#include "opt/layout/passage.h"
#include "opt/layout/rearrangement.h"
#include "opt/layout/trial.h"
#include "tensor/recipes.h"

namespace onnxsmith::opt::layout {
namespace {

// These keep the search linear in the graph. A larger region moves in several steps.
constexpr size_t kMostSteps = 128;
constexpr size_t kMostReaders = 32;
constexpr int kDeepestUpstream = 6;
constexpr size_t kMostUpstreamInputs = 3;
/// A larger constant is not stored a second time in another layout.
constexpr int64_t kMostCopiedElements = 4096;

/// The Add that alone reads a MatMul by a constant, if it adds a constant to each column.
const Node* bias_add(const Node& matmul) {
  if (!matmul.is(Op::MatMul) || !is_shaped(matmul) || !has_shape(matmul.input(1))) return nullptr;
  const Node* add = matmul.output()->only_reader();
  if (add == nullptr || !add->is(Op::Add) || !is_shaped(*add)) return nullptr;
  const Value* weight = matmul.input(1);
  const Value* bias = add->input(add->input(0) == matmul.output() ? 1 : 0);
  const bool is_layer = weight->constant() != nullptr && weight->rank() == 2 && bias != nullptr &&
                        bias->constant() != nullptr && bias->shape() == Shape{weight->dim(1)};
  return is_layer && is_float(weight->dtype()) ? add : nullptr;
}

/// The twin of such an Add, given its inputs: a Gemm, which leaves the twin of the MatMul unread.
Values build_gemm(Builder& b, const Values& inputs) {
  const size_t bias = inputs[0]->constant() != nullptr ? 0 : 1;
  const Node* matmul = inputs[1 - bias]->producer(Op::MatMul);
  if (matmul == nullptr) return {b.op(Op::Add, inputs)};
  Value* y = b.op(Op::Gemm, {matmul->input(0), matmul->input(1), inputs[bias]});
  if (y->producer()->name.empty()) y->producer()->name = matmul->name;
  return {y};
}

struct MakingGemms {};

class Region {
 public:
  /// The region behind a Transpose or a view.
  Region(Node& entry, const Relation& relation) : graph_(entry.graph()) {
    adopt(entry.output(), relation);
    reach_readers(*entry.output(), entry);
    grow();
  }

  /// The region around a MatMul, whose twins are matrices, so that layers with a bias become Gemm.
  Region(Node& matmul, const Relation& relation, MakingGemms /*tag*/)
      : graph_(matmul.graph()), makes_gemms_(true) {
    if (const auto passage = find_passage(matmul, relation)) add({&matmul, relation, *passage});
    grow();
  }

  bool is_empty() const { return steps_.empty(); }
  bool pays() const { return best_length_ > 0; }

  Outcome move() {
    steps_.erase(steps_.begin() + static_cast<ptrdiff_t>(best_length_), steps_.end());
    // The readers are listed first, as new nodes may read these values too.
    std::vector<std::vector<ir::Use>> readers;
    for (const Step& step : steps_) {
      for (const Value* output : step.node->outputs()) readers.push_back(output->uses());
    }

    Outcome outcome;
    auto uses = readers.begin();
    for (const Step& step : steps_) {
      Builder b(*step.node);
      const Values twins = step.passage.build(b, twin_inputs(b, step));
      for (size_t i = 0; i < twins.size(); ++i) {
        twins_[step.node->output(i)] = twins[i];
        serve_readers(b, step.node->output(i), *uses++, outcome);
      }
    }
    return outcome;
  }

 private:
  struct Member {
    Relation relation;
    /// The uses outside the region that need the value as it is.
    int64_t plain_uses = 0;
  };

  struct Step {
    Node* node;
    Relation relation;
    Passage passage;
  };

  void grow() {
    while (!frontier_.empty() && steps_.size() < kMostSteps) {
      const auto first = std::min_element(frontier_.begin(), frontier_.end(),
                                          [](auto x, auto y) { return x.node->precedes(*y.node); });
      const ir::Use use = *first;
      frontier_.erase(first);
      try_to_add(use);
      if (tally_ < best_tally_) {
        best_tally_ = tally_;
        best_length_ = steps_.size();
      }
    }
  }

  bool merges(const ir::Use& use, const Relation& relation) const {
    return use.index == 0 && &use.node->graph() == &graph_ && !relation.is_identity() &&
           relation.merges_with(*use.node);
  }

  /// Takes in a value that has a twin, and tallies what its readers then cost.
  void admit(const Value* value, const Relation& relation) {
    Member& member = members_.emplace(value, Member{relation}).first->second;
    if (relation.is_identity()) return;
    if (value->uses().size() > kMostReaders) {
      member.plain_uses = std::ssize(value->uses());
    } else {
      for (const ir::Use& use : value->uses()) {
        if (!merges(use, relation)) {
          ++member.plain_uses;
        } else if (relation.is_undone_by(*use.node)) {
          --tally_;
        }
      }
    }
    if (member.plain_uses > 0) ++tally_;
  }

  /// Takes in the output of a Transpose or a view whose input is its twin.
  void adopt(const Value* value, const Relation& relation) {
    members_.emplace(value, Member{relation, std::ssize(value->uses())});
  }

  void reach_readers(const Value& value, const Node& after) {
    if (value.uses().size() > kMostReaders || members_.at(&value).relation.is_identity()) return;
    for (const ir::Use& use : value.uses()) {
      if (&use.node->graph() == &graph_ && after.precedes(*use.node)) frontier_.push_back(use);
    }
  }

  static bool is_entry(const Value* value, const Relation& relation) {
    return value->producer() != nullptr && Relation::across(*value->producer()) == relation;
  }

  bool can_have_twin(const Value* value, const Relation& relation, const Passage& passage) const {
    if (!has_shape(value) || !relation.twin_shape(value->shape())) return false;
    if (const auto member = members_.find(value); member != members_.end()) {
      return member->second.relation == relation;
    }
    const Tensor* constant = value->constant();
    if (constant == nullptr || (passage.broadcasts && relation.is_own_twin(*value))) return true;
    return tensor::can_rearrange(constant->dtype()) &&
           (constant->size() <= kMostCopiedElements || value->uses().size() == 1);
  }

  std::optional<Passage> find_passage(const Node& node, const Relation& relation) const {
    if (moved_.contains(&node) || node.inputs().size() > kMostSiblings) return std::nullopt;
    auto passage = passage_through(node, relation);
    for (size_t i = 0; passage && i < passage->data_inputs; ++i) {
      if (!can_have_twin(node.input(i), relation, *passage)) return std::nullopt;
    }
    return passage;
  }

  /// Whether the Transpose or view that makes the value can make its twin instead.
  static bool merges_away(const Value* value, const Relation& relation) {
    const Node* producer = value->producer();
    return producer != nullptr && value->uses().size() == 1 && relation.merges_with(*producer);
  }

  /// Whether a few nodes that can move too make the value from others whose twins cost nothing.
  bool is_free_upstream(const Value* value, const Relation& relation, int depth) const {
    const Node* node = value->producer();
    if (node == nullptr || depth == 0 || &node->graph() != &graph_ || value->uses().size() > 1 ||
        node->inputs().size() > kMostUpstreamInputs || node->outputs().size() > 1) {
      return false;
    }
    const auto passage = find_passage(*node, relation);
    if (!passage || passage->result != relation) return false;
    const auto is_free = [&](const Value* input) {
      return input->constant() != nullptr || members_.contains(input) ||
             relation.is_own_twin(*input) || is_entry(input, relation) ||
             merges_away(input, relation) || is_free_upstream(input, relation, depth - 1);
    };
    const auto data = node->inputs().begin();
    return std::all_of(data, data + passage->data_inputs, is_free);
  }

  bool completes_gemm(const Step& step) const {
    const auto is_moved_layer = [&](const Value* input) {
      return moved_.contains(input->producer()) && bias_add(*input->producer()) == step.node;
    };
    return makes_gemms_ && step.node->is(Op::Add) && step.relation.twin_rank() == 2 &&
           std::any_of(step.node->inputs().begin(), step.node->inputs().end(), is_moved_layer);
  }

  void try_to_add(const ir::Use& use) {
    const Relation relation = members_.at(use.node->input(use.index)).relation;
    const auto passage = find_passage(*use.node, relation);
    if (passage && use.index < passage->data_inputs) add({use.node, relation, *passage});
  }

  void add(const Step& step) {
    moved_.insert(step.node);
    for (size_t i = 0; i < step.passage.data_inputs; ++i) tally_operand(step, step.node->input(i));
    steps_.push_back(step);
    if (completes_gemm(step)) {
      steps_.back().passage.build = build_gemm;
      --tally_;
    }
    for (const Value* output : step.node->outputs()) {
      admit(output, step.passage.result);
      reach_readers(*output, *step.node);
    }
  }

  void tally_operand(const Step& step, const Value* operand) {
    const Relation& relation = step.relation;
    if (!members_.contains(operand)) {
      if (operand->constant() != nullptr || stays(step, operand)) return;
      Node* producer = operand->producer();
      if (is_entry(operand, relation)) {
        adopt(operand, relation);
        reach_readers(*operand, *step.node);
      } else if (is_free_upstream(operand, relation, kDeepestUpstream)) {
        add({producer, relation, *find_passage(*producer, relation)});
      } else {
        if (!merges_away(operand, relation) && converted_.insert(operand).second) ++tally_;
        return;
      }
    }
    if (--members_.at(operand).plain_uses == 0) --tally_;
  }

  /// Whether an operand serves as it is. One that is not the widest may lack leading axes.
  static bool stays(const Step& step, const Value* operand) {
    return step.passage.broadcasts && step.relation.is_own_twin(*operand) &&
           operand->shape() != step.node->output()->shape();
  }

  /// The twin of a node whose operands all stay lacks the leading axes that they do. Only a reader
  /// that broadcasts it can do without them.
  static Value* with_leading_axes(Builder& b, const Step& step, Value* twin) {
    if (step.passage.broadcasts && !step.node->is(Op::PRelu)) return twin;
    return emit::unsqueeze(b, twin, ops::all_axes(step.relation.twin_rank() - twin->rank()));
  }

  Values twin_inputs(Builder& b, const Step& step) const {
    Values inputs = step.node->inputs();
    for (size_t i = 0; i < step.passage.data_inputs; ++i) {
      Value*& input = inputs[i];
      if (const auto twin = twins_.find(input); twin != twins_.end()) {
        input = with_leading_axes(b, step, twin->second);
      } else if (members_.contains(input) || !stays(step, input)) {
        input = step.relation.make_twin(b, input);
      }
    }
    return inputs;
  }

  /// Gives the readers of a moved value that lie outside the region what they need.
  void serve_readers(Builder& b, Value* value, const std::vector<ir::Use>& uses,
                     Outcome& outcome) const {
    const Relation& relation = members_.at(value).relation;
    Value* twin = twins_.at(value);
    bool is_needed = false;
    for (const ir::Use& use : uses) {
      if (reads_twin(use)) continue;
      if (!merges(use, relation)) {
        is_needed = true;
        continue;
      }
      Builder later(*use.node);
      outcome.patch.push_back({use.node->output(), relation.read_through(later, twin, *use.node)});
    }
    if (is_needed) outcome.patch.push_back({value, relation.restore(b, twin, value->shape())});
  }

  /// A node that moved before the producer of this input did has made its own twin of it.
  bool reads_twin(const ir::Use& use) const {
    const auto position = [&](const Node* node) {
      return std::find_if(steps_.begin(), steps_.end(),
                          [&](const Step& step) { return step.node == node; });
    };
    const auto reader = position(use.node);
    return reader != steps_.end() && use.index < reader->passage.data_inputs &&
           position(use.node->input(use.index)->producer()) < reader;
  }

  const ir::Graph& graph_;
  bool makes_gemms_ = false;
  std::unordered_map<const Value*, Member> members_;
  std::unordered_set<const Node*> moved_;
  /// Operands from outside, whose twin takes a new node.
  std::unordered_set<const Value*> converted_;
  std::vector<ir::Use> frontier_;
  std::vector<Step> steps_;
  int64_t tally_ = 0;
  int64_t best_tally_ = 0;
  size_t best_length_ = 0;
  std::unordered_map<const Value*, Value*> twins_;
};

Outcome move_if_it_pays(const Builder& b, Region region) {
  if (region.is_empty()) return no_match();
  if (!region.pays()) return refuse_as_no_gain();
  const Trial trial(b);
  return trial.if_cheaper(region.move());
}

Outcome push(Builder& b, Node& node) {
  const auto relation = holds_sizes(node.output()) ? std::nullopt : Relation::across(node);
  if (!relation || relation->is_identity()) return no_match();
  return move_if_it_pays(b, Region(node, *relation));
}

Outcome flatten_linear_layers(Builder& b, Node& node) {
  if (bias_add(node) == nullptr || node.input(0)->rank() < 3) return no_match();
  if (!b.supports(Op::Gemm, node.input(0)->dtype())) return no_match();
  const Shape& shape = node.input(0)->shape();
  const Expr rows = sym::product(std::span(shape).first(shape.size() - 1));
  const auto relation = Relation::of_view({rows, shape.back()}, shape);
  return relation ? move_if_it_pays(b, Region(node, *relation, MakingGemms{})) : no_match();
}

}  // namespace

void add_push_rules(Rules& rules) {
  // All may change the order in which a reduction or a MatMul sums.
  rules.push_back({"push_transpose",
                   "f(Transpose(x)) -> Transpose(f(x)), as far as it then cancels",
                   Exactness::Rounding,
                   {Op::Transpose},
                   push});
  rules.push_back({"push_reshape", "f(Reshape(x)) -> Reshape(f(x)), as far as it then cancels",
                   Exactness::Rounding, view_ops(), push});
  rules.push_back({"flatten_linear_layers",
                   "a run of MatMul(x, w) + c on batches -> Gemms on rows, between two Reshapes",
                   Exactness::Rounding,
                   {Op::MatMul},
                   flatten_linear_layers,
                   /*late=*/true});
}

}  // namespace onnxsmith::opt::layout
