// What the model has twice is kept once: constants, nodes, and sizes however they are computed.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "emit/equal_node.h"
#include "opt/structure/facts.h"
#include "rewrite/memo.h"

namespace onnxsmith::opt::structure {
namespace {

/// Bounds the search where many values have one key, as in many sibling subgraphs.
constexpr size_t kMostCandidates = 32;

void remember(Values& candidates, Value* value) {
  if (std::ranges::find(candidates, value) != candidates.end()) return;
  if (candidates.size() == kMostCandidates) candidates.erase(candidates.begin());
  candidates.push_back(value);
}

class ConstantTable {
 public:
  /// The constant that stands for all that equal this one.
  Value* representative(Builder& b, Value* constant) {
    if (unique_.contains(constant)) return constant;
    const Tensor& tensor = *constant->constant();
    Value* equal = b.constant(tensor);
    // For small tensors the builder has a table. It must hand out the constants that nodes read, or
    // it would not see that a node which it is asked for exists.
    if (equal->unused()) {
      equal->replace_with(constant);
      equal = find(constant);
    }
    if (equal == constant) unique_.insert(constant);
    return equal;
  }

 private:
  Value* find(Value* constant) {
    Values& candidates = by_fingerprint_[constant->constant()->fingerprint()];
    std::erase_if(candidates,
                  [&](const Value* other) { return other->unused() && unique_.erase(other) > 0; });
    for (Value* other : candidates) {
      if (*other->constant() == *constant->constant()) return other;
    }
    remember(candidates, constant);
    return constant;
  }

  std::unordered_set<const Value*> unique_;
  std::unordered_map<uint64_t, Values> by_fingerprint_;
};

Outcome merge_equal_constants(Builder& b, Node& node) {
  Outcome outcome;
  for (Value* input : node.inputs()) {
    if (input == nullptr || input->constant() == nullptr) continue;
    Value* kept = rewrite::Memo::get<ConstantTable>().representative(b, input);
    if (kept != input) outcome.patch.push_back({input, kept});
  }
  return outcome;
}

Outcome merge_equal_nodes(Builder& /*b*/, Node& node) {
  const Node* earlier = emit::find_earlier_equal_node(node);
  if (earlier == nullptr) return no_match();
  const auto stuck = [](const Value* output) {
    return output != nullptr && !may_be_forwarded(*output);
  };
  if (std::ranges::any_of(node.outputs(), stuck))
    return refuse("this opset's Identity takes only tensors");
  return replace(node, earlier->outputs());
}

class SizeTable {
 public:
  /// A value with the same contents that `reader` sees. If there is none, `value` is remembered.
  Value* earlier_equal(Value* value, const Node& reader) {
    uint64_t key = value->shape().size();
    for (const Expr& element : *value->contents) key = key * 31 + element.hash();
    Values& candidates = by_contents_[key];
    std::erase_if(candidates, [](const Value* other) {
      return other->producer() != nullptr && other->producer()->removed();
    });
    for (Value* other : candidates) {
      if (other != value && other->dtype() == value->dtype() &&
          other->contents == value->contents && other->type.shape == value->type.shape &&
          reader.sees(*other)) {
        return other;
      }
    }
    remember(candidates, value);
    return nullptr;
  }

 private:
  std::unordered_map<uint64_t, Values> by_contents_;
};

bool holds_sizes(const Value* value) {
  return value != nullptr && value->contents && value->has_shape() && value->constant() == nullptr;
}

Outcome merge_equal_sizes(Builder& /*b*/, Node& node) {
  Outcome outcome;
  for (Value* output : node.outputs()) {
    if (!holds_sizes(output) || output->unused()) continue;
    SizeTable& table = rewrite::Memo::get<SizeTable>();
    // A graph's inputs are no node's outputs, and so enter the table here.
    for (Value* input : node.inputs()) {
      if (holds_sizes(input) && input->producer() == nullptr) table.earlier_equal(input, node);
    }
    if (Value* earlier = table.earlier_equal(output, node))
      outcome.patch.push_back({output, earlier});
  }
  return outcome;
}

}  // namespace

void add_duplicate_rules(Rules& rules) {
  rules.push_back({"merge_equal_constants",
                   "Constants with the same type, shape and bits -> one",
                   Exactness::Exact,
                   {},
                   merge_equal_constants});
  rules.push_back({"merge_equal_nodes",
                   "A node that repeats an earlier one -> the earlier one",
                   Exactness::Exact,
                   {},
                   merge_equal_nodes});
  rules.push_back({"merge_equal_sizes",
                   "Sizes that are computed again, in any way -> the earlier value",
                   Exactness::Exact,
                   {},
                   merge_equal_sizes});
}

}  // namespace onnxsmith::opt::structure
