#include "emit/equal_node.h"

#include <algorithm>

#include "ops/schema.h"

namespace onnxsmith::emit {
namespace {

/// Looking through more readers than this would make a graph with one much-read value quadratic.
constexpr size_t kMostReadersSearched = 1024;

bool same_inputs(const ir::Node& node, const ir::Values& inputs) {
  if (node.inputs() == inputs) return true;
  return inputs.size() == 2 && node.inputs().size() == 2 && ops::is_commutative(node.op()) &&
         node.input(0) == inputs[1] && node.input(1) == inputs[0];
}

template <typename Accept>
ir::Node* search(ir::Op op, const ir::Values& inputs, const ir::Attributes& attributes,
                 Accept accept) {
  const ir::Value* least_read = nullptr;
  for (const ir::Value* input : inputs) {
    if (input == nullptr) continue;
    if (least_read == nullptr || input->uses().size() < least_read->uses().size()) {
      least_read = input;
    }
  }
  if (least_read == nullptr || op == ir::Op::Other) return nullptr;

  const std::vector<ir::Use>& uses = least_read->uses();
  for (size_t i = 0; i < std::min(uses.size(), kMostReadersSearched); ++i) {
    ir::Node& reader = *uses[i].node;
    if (reader.is(op) && same_inputs(reader, inputs) && accept(reader) &&
        reader.attributes == attributes && ops::is_deterministic(reader)) {
      return &reader;
    }
  }
  return nullptr;
}

}  // namespace

ir::Node* find_equal_node(const ir::Node& anchor, ir::Op op, const ir::Values& inputs,
                          const ir::Attributes& attributes, size_t outputs) {
  return search(op, inputs, attributes, [&](const ir::Node& other) {
    return &other != &anchor && other.outputs().size() == outputs &&
           std::ranges::count(other.outputs(), nullptr) == 0 &&
           (&other.graph() == &anchor.graph() || anchor.sees(*other.output()));
  });
}

ir::Node* find_earlier_equal_node(const ir::Node& node) {
  return search(node.op(), node.inputs(), node.attributes, [&](const ir::Node& other) {
    const auto provided = [&](const ir::Value* mine, const ir::Value* theirs) {
      return mine == nullptr || (theirs != nullptr && node.sees(*theirs));
    };
    return &other != &node && std::ranges::equal(node.outputs(), other.outputs(), provided);
  });
}

}  // namespace onnxsmith::emit
