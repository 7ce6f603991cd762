#include <algorithm>
#include <string>
#include <unordered_set>
#include <vector>

#include "base/error.h"
#include "io/file_plan.h"

namespace onnxsmith::io {
namespace {

/// Hands out unique names. Those that must be made up come last, so that they displace none.
class NameTable {
 public:
  bool reserve(const std::string& name) { return !name.empty() && taken_.insert(name).second; }

  /// `name` stays as it is if it is free, and else changes in `settle`.
  void request(std::string& name) {
    if (!reserve(name)) waiting_.push_back(&name);
  }

  void settle() {
    std::unordered_map<std::string, size_t> counters;
    for (std::string* name : waiting_) {
      const std::string stem = name->empty() ? "v" : *name + "_";
      size_t& counter = counters[stem];
      do {
        *name = stem + std::to_string(++counter);
      } while (!reserve(*name));
    }
  }

 private:
  std::unordered_set<std::string> taken_;
  std::vector<std::string*> waiting_;
};

class ValueNamer {
 public:
  explicit ValueNamer(const FilePlan& plan)
      : plan_(plan), named_(plan.graphs.front()->model().value_count()) {}

  void run() {
    ir::Graph& root = *plan_.graphs.front();
    if (&root == &root.model().graph()) check_interface(root);
    for (ir::Graph* graph : plan_.graphs) request_names(*graph);
    table_.settle();
    for (const auto& [from, to] : copies_) *to = *from;
  }

 private:
  /// Users know these names, so a clash is not ours to resolve.
  void check_interface(const ir::Graph& graph) const {
    std::unordered_map<std::string_view, const ir::Value*> inputs;
    for (const ir::Value* input : graph.inputs()) {
      if (!input->name.empty() && !inputs.emplace(input->name, input).second) {
        fail("two inputs have the name {}", quote(input->name));
      }
    }
    for (size_t i = 0; i < graph.ports().size(); ++i) {
      const auto input = inputs.find(graph.ports()[i].name);
      if (input != inputs.end() && input->second != graph.outputs()[i]) {
        fail("an input and a different output both have the name {}", quote(input->first));
      }
    }
  }

  /// True the first time for each value.
  bool claim(const ir::Value& value) {
    if (named_[value.id()]) return false;
    named_[value.id()] = true;
    return true;
  }

  void request(ir::Value* value) {
    if (value != nullptr && claim(*value)) table_.request(value->name);
  }

  void request_names(ir::Graph& graph) {
    const GraphPlan& plan = plan_.plans.at(&graph);
    for (ir::Value* input : graph.inputs()) request(input);
    std::unordered_set<std::string_view> outputs;
    for (size_t i = 0; i < plan.outputs.size(); ++i) {
      std::string& name = graph.port(i).name;
      ir::Value* value = graph.outputs()[i];
      const bool repeated = !name.empty() && !outputs.insert(name).second;
      if (repeated && &graph == &graph.model().graph()) continue;
      if (plan.outputs[i] != OutputForm::Direct) {
        table_.request(name);
      } else if (claim(*value)) {
        table_.request(name);
        copies_.emplace_back(&name, &value->name);
      } else {
        copies_.emplace_back(&value->name, &name);
      }
    }
    for (ir::Value* value : plan.stored) request(value);
    for (const ir::Node* node = graph.first(); node != nullptr; node = node->next()) {
      for (ir::Value* output : node->outputs()) request(output);
    }
  }

  const FilePlan& plan_;
  NameTable table_;
  std::vector<bool> named_;
  /// Between outputs and their values, once the names are settled.
  std::vector<std::pair<const std::string*, std::string*>> copies_;
};

/// "/layer1/0/conv1/Conv"
std::string name_from_origin(const ir::Node& node) {
  std::string path = node.origin->module.empty() ? "/" : "/" + node.origin->module + "/";
  std::ranges::replace(path, '.', '/');
  return path += node.type_name();
}

void name_nodes(const FilePlan& plan) {
  NameTable table;
  std::vector<ir::Node*> unnamed;
  for (const ir::Graph* graph : plan.graphs) {
    for (ir::Node* node = graph->first(); node != nullptr; node = node->next()) {
      if (!node->name.empty()) {
        table.request(node->name);
      } else if (node->origin) {
        unnamed.push_back(node);
      }
    }
  }
  for (ir::Node* node : unnamed) table.request(node->name = name_from_origin(*node));
  table.settle();
}

}  // namespace

void assign_names(const FilePlan& plan) {
  ValueNamer(plan).run();
  name_nodes(plan);
}

}  // namespace onnxsmith::io
