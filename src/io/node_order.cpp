#include "io/node_order.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"

namespace onnxsmith::io {
namespace {

struct Visit {
  ir::Node* node = nullptr;
  ir::Values needs;
  size_t next = 0;
};

Visit visit(ir::Node& node) {
  ir::Values needs = ir::captured_values(node);
  needs.insert(needs.begin(), node.inputs().begin(), node.inputs().end());
  return {.node = &node, .needs = std::move(needs)};
}

[[noreturn]] void report_cycle(const std::vector<Visit>& path, const ir::Value& value) {
  constexpr size_t kMostNamed = 6;
  std::vector<std::string> names = {quote(value.name)};
  for (auto step = std::ranges::find(path, value.producer(), &Visit::node); step != path.end();
       ++step) {
    names.push_back(quote(step->needs[step->next - 1]->name));
  }
  if (names.size() > kMostNamed) {
    names.erase(names.begin() + kMostNamed - 1, names.end() - 1);
    names[kMostNamed - 2] = "...";
  }
  fail("the graph has a cycle through {}: {}", describe(*value.producer()), join(names, " needs "));
}

}  // namespace

void sort_nodes(ir::Graph& graph) {
  enum class State : uint8_t { New, Open, Placed };
  std::unordered_map<const ir::Node*, State> states;
  std::vector<Visit> path;
  const auto open = [&](ir::Node& node) {
    states[&node] = State::Open;
    path.push_back(visit(node));
  };
  for (ir::Node* root : graph.nodes()) {
    if (states[root] == State::New) open(*root);
    while (!path.empty()) {
      Visit& top = path.back();
      if (top.next == top.needs.size()) {
        states[top.node] = State::Placed;
        graph.move(*top.node, graph.end());
        path.pop_back();
        continue;
      }
      const ir::Value* need = top.needs[top.next++];
      if (need == nullptr || need->producer() == nullptr || need->graph() != &graph) continue;
      if (states[need->producer()] == State::Open) report_cycle(path, *need);
      if (states[need->producer()] == State::New) open(*need->producer());
    }
  }
}

}  // namespace onnxsmith::io
