// The driver sweeps the graph in order. After a patch it first revisits what the patch made and
// what lost a reader, so a sweep finishes most chains of rewrites; it ends after one that changes
// nothing.
#include "rewrite/driver.h"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "base/error.h"
#include "base/progress.h"
#include "ops/infer.h"
#include "ops/quantization.h"
#include "rewrite/memo.h"
#include "rewrite/patch.h"
#include "rewrite/quantized_units.h"

namespace onnxsmith::rewrite {
namespace {

// Only rules that undo each other reach these limits. The graph is right whenever the driver stops.
constexpr int kMostSweeps = 64;
constexpr size_t kMostStepsPerNode = 64;
constexpr size_t kMostStepsBesides = 4096;

class Driver {
 public:
  Driver(ir::Model& model, std::span<const Rule> rules, Journal& journal)
      : model_(model), journal_(journal), first_step_(journal.steps.size()) {
    for (const Rule& rule : rules) {
      for (const ir::Op op : rule.roots) rules_by_op_.at(static_cast<size_t>(op)).push_back(&rule);
      if (!rule.roots.empty()) continue;
      for (auto& list : rules_by_op_) list.push_back(&rule);
    }
    if (!journal.keep_refusals) return;
    for (size_t i = 0; i < journal.refusals.size(); ++i) {
      refusal_slots_[{journal.refusals[i].node, journal.refusals[i].rule}] = i;
    }
  }

  void run() {
    ir::remove_dead_nodes(model_.graph());
    for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
      const size_t steps_before = journal_.steps.size();
      is_quantized_ = !model_.functions.empty() || ops::is_quantized(model_.graph());
      pending_ = ir::all_nodes(model_.graph());
      std::ranges::reverse(pending_);
      while (!pending_.empty() && !exhausted()) {
        ir::Node& node = *pending_.back();
        pending_.pop_back();
        if (!node.removed()) visit(node);
      }
      if (journal_.steps.size() == steps_before) return;
    }
  }

 private:
  bool exhausted() const {
    const size_t steps = journal_.steps.size();
    return steps >= journal_.step_limit.value_or(SIZE_MAX) ||
           steps - first_step_ > kMostStepsBesides + kMostStepsPerNode * first_size_;
  }

  void visit(ir::Node& node) {
    check_interrupt();
    refresh(node);
    for (const Rule* rule : rules_by_op_.at(static_cast<size_t>(node.op()))) {
      if (attempt(*rule, node)) return;
    }
  }

  /// Infers a node again if one of its inputs has changed.
  void refresh(ir::Node& node) {
    if (node.id() >= stale_.size() || !stale_[node.id()]) return;
    stale_[node.id()] = false;
    try {
      if (!ops::infer(node)) return;
    } catch (const Error&) {
      return;  // It could never run before either; it may lie in a branch that is not taken.
    }
    for (const ir::Value* output : node.outputs()) {
      if (output != nullptr) mark_readers_stale(*output);
    }
  }

  void mark_readers_stale(const ir::Value& value) {
    stale_.resize(model_.node_count());
    for (const ir::Use& use : value.uses()) {
      const ir::Node* reader = use.node->is(ir::Op::Return) ? use.node->graph().owner : use.node;
      if (reader != nullptr) stale_[reader->id()] = true;
    }
  }

  bool attempt(const Rule& rule, ir::Node& node) {
    const Site site = {.rule = rule.name, .lineage = node.lineage};
    if (std::ranges::find(journal_.denied, site) != journal_.denied.end()) return false;

    const Watermark mark(model_);
    Outcome outcome;
    try {
      emit::Builder builder(node);
      outcome = rule.apply(builder, node);
    } catch (const Error& error) {
      note_refusal(rule, node, error.what());
    }
    drop_idle(outcome.patch, mark);
    if (const std::string_view fault = find_fault(outcome.patch); !fault.empty()) {
      outcome = refuse(fault);
    } else if (is_quantized_ && rule.phase != Phase::Target &&
               breaks_quantized_unit(outcome.patch, mark)) {
      outcome = refuse("it would break up a quantized unit");
    }
    if (!outcome.refusal.empty()) note_refusal(rule, node, outcome.refusal);

    if (outcome.patch.empty()) {
      if (model_.node_count() > mark.nodes) discard(node, mark);
      return false;
    }
    journal_.steps.push_back({.site = site, .exactness = rule.exactness, .node = node.id()});
    apply(outcome.patch, node, mark);
    return true;
  }

  /// Removes what a rule built before it gave up.
  void discard(ir::Node& root, const Watermark& mark) {
    for (ir::Graph* subgraph : root.subgraphs()) subgraph->owner = &root;
    for (size_t id = model_.node_count(); id-- > mark.nodes;) {
      ir::Node& node = model_.node(id);
      if (!node.removed() && !node.is(ir::Op::Return)) node.graph().remove(node);
    }
  }

  void apply(const std::vector<Replacement>& patch, ir::Node& root, const Watermark& mark) {
    std::vector<ir::Node*> suspects;  // of being dead
    for (size_t id = mark.nodes; id < model_.node_count(); ++id)
      suspects.push_back(&model_.node(id));
    for (const Replacement& replacement : patch) {
      if (replacement.to != nullptr) {
        hand_over(replacement, mark);
        mark_readers_stale(*replacement.from);
        replacement.from->replace_with(replacement.to);
      }
      if (ir::Node* producer = replacement.from->producer()) suspects.push_back(producer);
    }
    pending_.push_back(&root);
    remove_dead(std::move(suspects), mark);
    for (size_t id = model_.node_count(); id-- > mark.nodes;) {
      if (!model_.node(id).is(ir::Op::Return)) pending_.push_back(&model_.node(id));
    }
  }

  void remove_dead(std::vector<ir::Node*> suspects, const Watermark& mark) {
    const auto unread = [](const ir::Value* value) { return value == nullptr || value->unused(); };
    while (!suspects.empty()) {
      ir::Node& node = *suspects.back();
      suspects.pop_back();
      if (node.removed() || node.is(ir::Op::Return)) continue;
      if (!std::ranges::all_of(node.outputs(), unread)) {
        if (node.id() < mark.nodes) pending_.push_back(&node);
        continue;
      }
      for (const ir::Values& read : {node.inputs(), ir::captured_values(node)}) {
        for (const ir::Value* value : read) {
          if (value != nullptr && value->producer() != nullptr)
            suspects.push_back(value->producer());
        }
      }
      node.graph().remove(node);
    }
  }

  void note_refusal(const Rule& rule, const ir::Node& node, std::string_view reason) {
    if (!journal_.keep_refusals) return;
    const auto [slot, is_new] =
        refusal_slots_.try_emplace({node.id(), rule.name}, journal_.refusals.size());
    if (is_new) journal_.refusals.push_back({.rule = rule.name, .node = node.id()});
    journal_.refusals[slot->second].reason = reason;
  }

  ir::Model& model_;
  Journal& journal_;
  size_t first_step_;
  size_t first_size_ = model_.node_count();
  std::array<std::vector<const Rule*>, ir::kOpCount> rules_by_op_;
  /// A stack: the next node to visit is last.
  std::vector<ir::Node*> pending_;
  std::vector<bool> stale_;
  bool is_quantized_ = false;
  std::map<std::pair<size_t, std::string_view>, size_t> refusal_slots_;
};

}  // namespace

void run(ir::Model& model, std::span<const Rule> rules, Journal& journal) {
  const Memo memo;
  Driver(model, rules, journal).run();
}

}  // namespace onnxsmith::rewrite
