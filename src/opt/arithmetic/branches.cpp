// Parallel linear branches of one input, whose results are added, become one layer:
//
//   Conv3x3(x) + Conv1x1(x) + BatchNormalization(x)     RepVGG, MobileOne
//   MatMul(x, w) + MatMul(MatMul(x, a), b)              LoRA
#include <algorithm>

#include "emit/arithmetic.h"
#include "opt/arithmetic/families.h"
#include "opt/arithmetic/ledger.h"
#include "opt/arithmetic/linear_map.h"
#include "opt/arithmetic/span.h"
#include "opt/layout/rearrangement.h"

namespace onnxsmith::opt::arithmetic {
namespace {

constexpr size_t kMostTerms = 24;

/// A term of a sum, or a partial sum. A Gemm with a computed addend is both.
struct Term {
  Value* value = nullptr;
  /// The layer that gives the term and has no other reader.
  std::optional<LinearMap> layer;
  /// The terms that the value's producer adds, which come later in the list.
  std::vector<size_t> addends;
};

bool adds_computed(const Node& node) {
  return node.is(Op::Gemm) && node.input(2) != nullptr && node.input(2)->constant() == nullptr &&
         node.attributes.real("beta", 1) == 1;
}

/// The root comes first.
std::vector<Term> terms_of(const Node& root) {
  std::vector<Term> terms = {{.value = root.output()}};
  for (size_t i = 0; i < terms.size(); ++i) {
    Value* value = terms[i].value;
    Node* node = value->producer();
    if (node == nullptr || (i > 0 && value->only_reader() == nullptr)) continue;
    const Value* source = behind_views(value, true);
    terms[i].layer = map_to(source);
    if (terms[i].layer && source != value && !terms[i].layer->is_matrix()) terms[i].layer.reset();
    if (terms[i].layer) continue;

    Values addends;
    if (node->is(Op::Add) || node->is(Op::Sum)) addends = node->inputs();
    if (adds_computed(*node)) addends = {node->input(2)};
    if (terms.size() + addends.size() > kMostTerms) continue;
    if (adds_computed(*node)) terms[i].layer = as_map(*node);
    for (Value* addend : addends) {
      terms[i].addends.push_back(terms.size());
      terms.push_back({.value = addend});
    }
  }
  return terms;
}

class Merger {
 public:
  Merger(Builder& b, const std::vector<Term>& terms, size_t host, Weights weights)
      : b_(b), terms_(terms), host_(host), weights_(weights), merged_(*terms[host].layer) {
    for (size_t i = 0; i < terms.size(); ++i) {
      if (i == host || terms[i].value->type.shape != terms[host].value->type.shape) continue;
      const auto guest = as_branch(terms[i]);
      if (!guest) continue;
      has_branch_ = true;
      if (auto both = sum(merged_, *guest)) {
        merged_ = std::move(*both);
        guests_.push_back(i);
      }
    }
  }

  bool has_branch() const { return has_branch_; }
  bool merges() const { return !guests_.empty(); }

  /// The whole sum.
  Value* build() const {
    // Null where nothing is left of a term.
    Values results(terms_.size());
    for (size_t i = terms_.size(); i-- > 0;) results[i] = rebuild(i, results);
    return results[0];
  }

 private:
  bool is_input(Value* value) const {
    Value* x = merged_.x;
    return merged_.is_matrix() ? behind_views(value, false) == behind_views(x, false) : value == x;
  }

  /// The term as a map of the host's input.
  std::optional<LinearMap> as_branch(const Term& term) const {
    if (term.layer) {
      if (is_input(term.layer->x)) return term.layer;
      Value* between = term.layer->is_matrix() ? behind_views(term.layer->x, true) : term.layer->x;
      const auto first = term.layer->x->only_reader() ? map_to(between) : std::nullopt;
      if (!first || !is_input(first->x)) return std::nullopt;
      return compose(b_, *first, *term.layer, weights_);
    }
    if (!term.addends.empty()) return std::nullopt;
    const int64_t channels = merged_.outputs();
    if (is_input(term.value))
      return scaling(term.value, {algebra::Doubles(channels, 1), algebra::Doubles(channels, 0)},
                     merged_);
    const auto affine =
        term.value->only_reader() ? algebra::as_affine(term.value->producer()) : std::nullopt;
    if (!affine || !is_input(affine->x) || affine->x->shape() != term.value->shape())
      return std::nullopt;
    const auto step =
        along_axis(*affine, merged_.is_matrix() ? affine->x->rank() - 1 : 1, channels);
    if (!step || !algebra::is_moderate(step->scale, affine->x->dtype())) return std::nullopt;
    return scaling(affine->x, *step, merged_);
  }

  Value* rebuild(size_t index, const Values& results) const {
    const Term& term = terms_[index];
    Values parts;
    bool is_changed = false;
    for (const size_t addend : term.addends) {
      is_changed |= results[addend] != terms_[addend].value;
      if (results[addend] != nullptr) parts.push_back(results[addend]);
    }
    if (index == host_) {
      parts.insert(parts.begin(), layout::view_as(b_, write(b_, merged_), term.value->shape()));
    } else if (std::ranges::count(guests_, index) == 0) {
      if (!is_changed) return term.value;
      if (const Node* gemm = term.value->producer(Op::Gemm)) {
        Value* addend = parts.empty() ? b_.scalar_like(term.value, 0) : parts[0];
        return b_.copy(*gemm, {gemm->input(0), gemm->input(1), addend})[0];
      }
    }
    Value* total = nullptr;
    for (Value* part : parts) total = total == nullptr ? part : emit::add(b_, total, part);
    return total;
  }

  Builder& b_;
  const std::vector<Term>& terms_;
  size_t host_;
  Weights weights_;
  LinearMap merged_;
  std::vector<size_t> guests_;
  bool has_branch_ = false;
};

Outcome merge_branches(Builder& b, Node& node) {
  if (node.is(Op::Gemm) && !adds_computed(node)) return no_match();
  const std::vector<Term> terms = terms_of(node);
  Outcome outcome = no_match();
  for (size_t host = 0; host < terms.size(); ++host) {
    if (!terms[host].layer) continue;
    const Ledger ledger(b);
    const Merger trial(b, terms, host, Weights::Blank);
    if (trial.has_branch()) outcome = refuse("no branch has a kernel that covers another's");
    if (!trial.merges()) continue;
    if (is_from_quantized(terms[host].layer->x)) return refuse(kIsQuantized);
    outcome = ledger.if_less_work(replace(node, trial.build()));
    if (outcome.patch.empty()) return outcome;
    return replace(node, Merger(b, terms, host, Weights::Computed).build());
  }
  return outcome;
}

}  // namespace

void add_branch_rules(Rules& rules) {
  rules.push_back({"merge_parallel_layers",
                   "Conv(x, u) + Conv(x, v) + x -> Conv(x, w); also MatMul, and LoRA adapters",
                   Exactness::Rounding,
                   {Op::Add, Op::Sum, Op::Gemm},
                   merge_branches});
}

}  // namespace onnxsmith::opt::arithmetic
