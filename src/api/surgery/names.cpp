#include "api/surgery/names.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "api/surgery/parts.h"
#include "base/error.h"

namespace onnxsmith::api::surgery {
namespace {

bool is_interface(const ir::Value& value) {
  const ir::Graph* graph = value.graph();
  if (graph == nullptr || graph->owner != nullptr) return false;
  if (value.producer() == nullptr) return true;
  return std::ranges::any_of(value.uses(), [&](const ir::Use& use) {
    return use.node == &graph->end() && graph->ports()[use.index].name == value.name;
  });
}

}  // namespace

ir::Value& find_value(const ir::Graph& graph, const std::string& name) {
  std::vector<std::string> known;
  for (size_t i = 0; i < graph.ports().size(); ++i) {
    if (graph.ports()[i].name == name) return *graph.outputs()[i];
  }
  // Sibling subgraphs may repeat a name, and the graph's own values come first.
  for (const ir::Values& values : {values_of(graph), all_values(graph)}) {
    known.clear();
    for (ir::Value* value : values) {
      if (value->name == name) return *value;
      known.push_back(value->name);
    }
  }
  fail("the graph has no value {}.{}", quote(name), suggest(name, known));
}

ir::Node& find_node(const ir::Graph& graph, const std::string& name) {
  std::vector<std::string> known;
  for (ir::Node* node : ir::all_nodes(graph)) {
    if (node->name.empty()) continue;
    if (node->name == name) return *node;
    known.push_back(node->name);
  }
  fail("the graph has no node {}.{}", quote(name),
       known.empty() ? " Its nodes have no names: take the producer of a value"
                     : suggest(name, known));
}

Names::Names(const ir::Model& model) {
  for (const ir::OutputPort& port : model.graph().ports()) used_.insert(port.name);
  complete(model);
}

void Names::reserve(const ir::Model& model, const std::string& name, const ir::Value* heir) {
  if (name.empty()) fail("a name cannot be empty");
  if (used_.insert(name).second) return;
  const ir::Graph& graph = model.graph();
  bool taken = std::ranges::any_of(all_values(graph), [&](const ir::Value* value) {
    return value != heir && value->name == name;
  });
  for (size_t i = 0; i < graph.ports().size(); ++i) {
    taken |= graph.ports()[i].name == name && graph.outputs()[i] != heir;
  }
  if (taken) fail("another value already has the name {}", quote(name));
}

void Names::complete(const ir::Model& model) {
  const size_t first = std::exchange(named_values_, model.value_count());
  for (size_t id = first; id < named_values_; ++id) used_.insert(model.value(id).name);
  for (size_t id = first; id < named_values_; ++id) {
    ir::Value& value = model.value(id);
    if (!value.name.empty() || !is_live(value)) continue;
    value.name = fresh(value.producer() != nullptr ? value.producer()->type_name() : "constant");
  }
}

void Names::follow_outputs(ir::Model& model) {
  ir::Graph& graph = model.graph();
  for (size_t i = 0; i < graph.ports().size(); ++i) {
    std::string& name = graph.port(i).name;
    ir::Value& value = *graph.outputs()[i];
    if (value.name == name) continue;
    for (ir::Value* other : all_values(graph)) {
      if (other->name != name) continue;
      // An input that was passed straight through has the older claim.
      if (is_interface(*other)) {
        name = fresh(name);
      } else {
        other->name = fresh(name);
      }
    }
    if (value.producer() != nullptr && !is_interface(value)) value.name = name;
  }
}

std::string Names::fresh(std::string_view stem) {
  while (true) {
    std::string name = formatted("{}_{}", stem, ++counter_);
    if (used_.insert(name).second) return name;
  }
}

}  // namespace onnxsmith::api::surgery
