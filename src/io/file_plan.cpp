#include "io/file_plan.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "io/onnx_fields.h"

namespace onnxsmith::io {
namespace {

constexpr uint64_t kLargestCopy = 1024;  // bytes
/// Before this opset, a Constant node holds only floats.
constexpr int kFirstOpsetWithAnyConstant = 9;

bool is_main(const ir::Graph& graph) { return &graph == &graph.model().graph(); }

/// Whether the file that was read listed its weights as inputs. Only those have a declared type.
bool had_listed_constants(const ir::Model& model) {
  for (size_t id = 0; id < model.value_count(); ++id) {
    const ir::Value& value = model.value(id);
    if (value.constant() != nullptr && !value.declaration.type.empty()) return true;
  }
  return false;
}

ConstantForm constant_form(const ir::Graph& root) {
  if (!is_main(root)) return ConstantForm::Node;
  const ir::Model& model = root.model();
  if (model.ir_version == 0 || model.ir_version >= kFirstIrWithFreeInitializers) {
    return ConstantForm::Initializer;
  }
  return root.opset < kFirstOpsetWithAnyConstant || had_listed_constants(model)
             ? ConstantForm::ListedInitializer
             : ConstantForm::Node;
}

int depth(const ir::Graph* graph) {
  int levels = 0;
  for (; graph != nullptr; graph = graph->parent()) ++levels;
  return levels;
}

const ir::Graph* common_ancestor(const ir::Graph* a, const ir::Graph* b) {
  if (a == b) return a;
  for (int excess = depth(a) - depth(b); excess > 0; --excess) a = a->parent();
  for (int excess = depth(b) - depth(a); excess > 0; --excess) b = b->parent();
  while (a != b) {
    a = a->parent();
    b = b->parent();
  }
  return a;
}

class Planner {
 public:
  explicit Planner(ir::Graph& root) : root_(root) {
    plan_.constants = constant_form(root);
    visit(root);
  }

  FilePlan finish() && {
    for (ir::Value* value : stored_) plan_.plans[homes_.at(value)].stored.push_back(value);
    for (const ir::Graph* graph : plan_.graphs) {
      std::vector<OutputForm>& forms = plan_.plans[graph].outputs;
      for (size_t i = 0; i < graph->ports().size(); ++i) {
        forms.push_back(output_form(*graph, *graph->outputs()[i], graph->ports()[i].name));
      }
    }
    return std::move(plan_);
  }

 private:
  void visit(ir::Graph& graph) {
    plan_.graphs.push_back(&graph);
    note(graph.initializers, graph);
    note(graph.inputs(), graph);
    for (const ir::Node* node = graph.first(); node != nullptr; node = node->next()) {
      note(node->inputs(), graph);
      for (ir::Graph* subgraph : node->subgraphs()) visit(*subgraph);
    }
    // Repeated constants come last, where copies go, so that rewriting a file keeps its order.
    std::unordered_set<uint64_t> fingerprints;
    ir::Values repeated;
    for (ir::Value* output : graph.outputs()) {
      if (output == nullptr) fail("an output of the graph {} has no value", quote(graph.name));
      // A subgraph gets its own copy, which leaves the constant's home as it is.
      if (&graph != &root_ && may_copy(*output)) continue;
      const Tensor* tensor = output->constant();
      if (tensor != nullptr && !fingerprints.insert(tensor->fingerprint()).second) {
        repeated.push_back(output);
      } else {
        note({output}, graph);
      }
    }
    note(repeated, graph);
  }

  void note(const ir::Values& values, const ir::Graph& graph) {
    for (ir::Value* value : values) {
      if (value == nullptr) continue;
      const ir::Graph* home = nullptr;
      if (value->constant() != nullptr) {
        home = plan_.constants == ConstantForm::ListedInitializer ? &root_ : &graph;
      } else if (value->default_value || !value->sparse_initializer.empty()) {
        home = value->graph();
      }
      if (home == nullptr) continue;
      const auto [entry, is_new] = homes_.emplace(value, home);
      if (is_new) stored_.push_back(value);
      entry->second = common_ancestor(entry->second, home);
    }
  }

  bool may_copy(const ir::Value& value) const {
    return value.constant() != nullptr && value.constant()->byte_size() <= kLargestCopy &&
           plan_.constants != ConstantForm::ListedInitializer;
  }

  bool can_carry_name(const ir::Graph& graph, const ir::Value& value,
                      const std::string& name) const {
    if (value.producer() != nullptr) return value.graph() == &graph;
    if (value.constant() != nullptr && plan_.constants != ConstantForm::ListedInitializer) {
      const auto home = homes_.find(&value);
      return home != homes_.end() && home->second == &graph;
    }
    // Runtimes mishandle inputs that are outputs, so they stay so only where the file had them so.
    const bool is_function = &graph == &root_ && !is_main(graph);
    const ir::Graph* home = value.constant() != nullptr ? &root_ : value.graph();
    return home == &graph && !is_function && !name.empty() && value.name == name;
  }

  OutputForm output_form(const ir::Graph& graph, const ir::Value& value, const std::string& name) {
    if (is_main(graph) && !name.empty()) {
      const auto [entry, is_new] = main_outputs_.emplace(name, &value);
      if (entry->second != &value) fail("two different outputs have the name {}", quote(name));
      if (!is_new) return OutputForm::Direct;
    }
    if (can_carry_name(graph, value, name) && named_.insert(&value).second)
      return OutputForm::Direct;
    return may_copy(value) ? OutputForm::Copy : OutputForm::Identity;
  }

  const ir::Graph& root_;
  FilePlan plan_;
  ir::Values stored_;
  std::unordered_map<const ir::Value*, const ir::Graph*> homes_;
  std::unordered_set<const ir::Value*> named_;
  std::unordered_map<std::string_view, const ir::Value*> main_outputs_;
};

}  // namespace

int64_t FilePlan::node_count() const {
  const bool constants_are_nodes = constants == ConstantForm::Node;
  const auto is_constant = [](const ir::Value* value) { return value->constant() != nullptr; };
  int64_t count = 0;
  for (const auto& [graph, plan] : plans) {
    count += static_cast<int64_t>(graph->size());
    count += std::ranges::count(plan.outputs, OutputForm::Identity);
    if (!constants_are_nodes) continue;
    count += std::ranges::count(plan.outputs, OutputForm::Copy);
    count += std::ranges::count_if(plan.stored, is_constant);
  }
  return count;
}

FilePlan plan_file(ir::Graph& root) { return Planner(root).finish(); }

}  // namespace onnxsmith::io
