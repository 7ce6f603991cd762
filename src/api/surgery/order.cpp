#include "api/surgery/order.h"

#include <algorithm>
#include <unordered_set>
#include <vector>

#include "base/error.h"

namespace onnxsmith::api::surgery {

void check_scope(const ir::Value& value, const ir::Node& reader) {
  if (value.constant() != nullptr) return;
  for (const ir::Graph* graph = &reader.graph(); graph != nullptr; graph = graph->parent()) {
    if (graph == value.graph()) return;
  }
  fail("{} belongs to a subgraph, and cannot be read outside of it", quote(value.name));
}

bool make_visible(const ir::Value& value, ir::Node& reader) {
  check_scope(value, reader);
  if (reader.sees(value)) return true;
  ir::Graph& graph = *value.graph();
  ir::Node* anchor = &reader;
  while (&anchor->graph() != &graph) anchor = anchor->graph().owner;

  std::vector<ir::Node*> late = {value.producer()};
  std::unordered_set<const ir::Node*> seen = {value.producer()};
  for (size_t i = 0; i < late.size(); ++i) {
    if (late[i] == anchor) return false;
    for (const ir::Values& needs : {late[i]->inputs(), ir::captured_values(*late[i])}) {
      for (const ir::Value* need : needs) {
        ir::Node* producer =
            need != nullptr && need->graph() == &graph ? need->producer() : nullptr;
        if (producer != nullptr && !producer->precedes(*anchor) && seen.insert(producer).second) {
          late.push_back(producer);
        }
      }
    }
  }
  std::ranges::sort(late, [](const ir::Node* a, const ir::Node* b) { return a->precedes(*b); });
  for (ir::Node* node : late) graph.move(*node, *anchor);
  return true;
}

}  // namespace onnxsmith::api::surgery
