#include "verify/locate.h"

#include <algorithm>
#include <unordered_map>
#include <vector>

#include "base/error.h"

namespace onnxsmith::verify {
namespace {

std::unordered_map<std::string, ir::Value*> by_name(const ir::Graph& graph) {
  std::unordered_map<std::string, ir::Value*> values;
  for (const ir::Node* node : graph.nodes()) {
    for (ir::Value* output : node->outputs()) {
      if (output != nullptr && !output->name.empty()) values.emplace(output->name, output);
    }
  }
  for (size_t i = 0; i < graph.ports().size(); ++i)
    values[graph.ports()[i].name] = graph.outputs()[i];
  return values;
}

/// The shared names, in order, in groups that fit in memory.
std::vector<std::vector<std::string>> shared_names(
    const ir::Graph& reference, const std::unordered_map<std::string, ir::Value*>& theirs) {
  std::vector<std::vector<std::string>> groups;
  double elements = kMostElements;
  for (const ir::Node* node : reference.nodes()) {
    for (const ir::Value* value : node->outputs()) {
      if (value == nullptr || value->unused() || value->type.element ||
          !theirs.contains(value->name))
        continue;
      if (elements >= kMostElements) {
        groups.emplace_back();
        elements = 0;
      }
      groups.back().push_back(value->name);
      elements += estimate_elements(*value);
    }
  }
  return groups;
}

}  // namespace

double estimate_elements(const ir::Value& value) {
  constexpr int64_t kTypicalSize = 32;
  double count = 1;
  for (const sym::Expr& dim : value.type.shape.value_or(ir::Shape(4, kTypicalSize))) {
    count *= static_cast<double>(dim.example().value_or(kTypicalSize));
  }
  return count;
}

std::unique_ptr<ir::Model> with_outputs(const ir::Model& model,
                                        std::span<const std::string> names) {
  auto copy = model.clone();
  ir::Graph& graph = copy->graph();
  const auto values = by_name(graph);
  const std::vector<ir::OutputPort> ports = graph.ports();
  while (!graph.ports().empty()) graph.remove_output(graph.ports().size() - 1);
  for (const std::string& name : names) {
    const auto found = values.find(name);
    if (found == values.end()) {
      std::vector<std::string> known;
      for (const ir::OutputPort& port : ports) known.push_back(port.name);
      fail("the model has no output or other tensor {}.{}", quote(name), suggest(name, known));
    }
    const auto port = std::ranges::find(ports, name, &ir::OutputPort::name);
    graph.add_output(found->second, port != ports.end() ? *port : ir::OutputPort{.name = name});
  }
  ir::remove_dead_nodes(graph);
  return copy;
}

std::optional<Culprit> locate(const Side& reference, const Side& candidate, const Sample& sample,
                              const Tolerance& tolerance) {
  const auto theirs = by_name(candidate.model.graph());
  for (const std::vector<std::string>& names : shared_names(reference.model.graph(), theirs)) {
    const auto run = [&](const Side& side) {
      return Subject(*with_outputs(side.model, names), side.options).run(sample);
    };
    const std::vector<NamedTensor> expected = run(reference);
    std::unordered_map<std::string, Tensor> actual;
    for (NamedTensor& output : run(candidate))
      actual.emplace(std::move(output.name), std::move(output.tensor));

    for (const NamedTensor& wanted : expected) {
      const auto got = actual.find(wanted.name);
      const auto value = theirs.find(wanted.name);
      if (got == actual.end() || value == theirs.end()) continue;
      const Comparison found = compare_across_types(wanted, got->second, tolerance);
      if (found.matches) continue;
      const ir::Node* node = value->second->producer();
      return Culprit{wanted.name, node != nullptr ? ir::describe(*node) : "a constant or an input",
                     found.difference};
    }
  }
  return std::nullopt;
}

}  // namespace onnxsmith::verify
