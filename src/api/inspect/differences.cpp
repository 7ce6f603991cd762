#include <algorithm>
#include <unordered_map>

#include "api/inspect/parts.h"
#include "base/text.h"

namespace onnxsmith::api {
namespace {

struct Item {
  std::string kind, name, value;
};

/// Everything that is compared, with the items of one kind together.
std::vector<std::vector<Item>> items_of(const Overview& model) {
  std::vector<std::vector<Item>> groups;
  const auto add_ports = [&](const std::string& kind, const std::vector<Port>& ports) {
    groups.emplace_back();
    for (const Port& port : ports)
      groups.back().push_back(
          {kind, port.name, port.type + (port.has_default ? ", optional" : "")});
  };
  const auto add_counts = [&](const std::string& kind, const auto& counts) {
    groups.emplace_back();
    for (const auto& [name, count] : counts)
      groups.back().push_back({kind, name, std::to_string(count)});
  };
  add_ports("input", model.inputs);
  add_ports("output", model.outputs);
  groups.push_back({{"file", "IR version", std::to_string(model.ir_version)},
                    {"file", "producer", model.producer},
                    {"file", "graph name", model.graph_name},
                    {"file", "domain", model.domain},
                    {"file", "model version", std::to_string(model.model_version)},
                    {"file", "doc string", model.doc_string}});
  add_counts("opset", model.opsets);
  groups.emplace_back();
  for (const auto& [key, value] : model.metadata) groups.back().push_back({"metadata", key, value});
  add_counts("total", std::vector<std::pair<std::string, int64_t>>{
                          {"nodes", model.summary.nodes},
                          {"parameters", model.summary.parameters},
                          {"bytes", static_cast<int64_t>(model.summary.bytes)},
                          {"multiply-adds", model.multiply_adds}});
  add_counts("operator", model.summary.operators);
  groups.emplace_back();
  for (const ModuleCost& module : model.modules) {
    if (module.parameters == 0 && module.multiply_adds == 0) continue;
    groups.back().push_back({"module", module.name,
                             formatted("{} parameters, {}, {} multiply-adds", module.parameters,
                                       human_bytes(module.bytes), module.multiply_adds)});
  }
  return groups;
}

void compare(const std::vector<Item>& first, const std::vector<Item>& second,
             std::vector<Difference>& found) {
  std::unordered_map<std::string_view, const Item*> unpaired;
  for (const Item& item : second) unpaired.emplace(item.name, &item);
  std::unordered_map<std::string_view, const Item*> all = unpaired;
  for (const auto& [kind, name, value] : first) {
    const auto twin = all.find(name);
    unpaired.erase(name);
    if (twin == all.end()) {
      found.push_back({kind, name, value, std::nullopt});
    } else if (twin->second->value != value) {
      found.push_back({kind, name, value, twin->second->value});
    }
  }
  for (const auto& [kind, name, value] : second) {
    if (unpaired.contains(name)) found.push_back({kind, name, std::nullopt, value});
  }
}

/// Callers that go by position notice when the same names come in another order.
void compare_order(const std::string& name, const std::vector<Port>& first,
                   const std::vector<Port>& second, std::vector<Difference>& found) {
  const auto names = [](const std::vector<Port>& ports) {
    std::vector<std::string> list;
    for (const Port& port : ports) list.push_back(port.name);
    return list;
  };
  const std::vector<std::string> before = names(first);
  const std::vector<std::string> after = names(second);
  if (before != after &&
      std::is_permutation(before.begin(), before.end(), after.begin(), after.end()))
    found.push_back({"file", name, join(before, ", "), join(after, ", ")});
}

}  // namespace

std::vector<Difference> find_differences(const Overview& first, const Overview& second) {
  std::vector<Difference> found;
  compare_order("order of inputs", first.inputs, second.inputs, found);
  compare_order("order of outputs", first.outputs, second.outputs, found);
  const auto ours = items_of(first);
  const auto theirs = items_of(second);
  for (size_t group = 0; group < ours.size(); ++group) compare(ours[group], theirs[group], found);
  return found;
}

}  // namespace onnxsmith::api
