#include "ops/plugins.h"

#include <algorithm>
#include <array>

#include "ir/model.h"

namespace onnxsmith::ops {
namespace {

struct Signature {
  std::string_view name;
  size_t inputs = 0;
  std::array<std::string_view, 2> attributes;
};

constexpr std::array<Signature, 4> kSignatures = {{{"GroupNorm", 3, {"epsilon", "bSwish"}},
                                                   {"LayerNorm", 3, {"epsilon", "axis"}},
                                                   {"fMHA_V2", 1, {}},
                                                   {"fMHCA", 2, {}}}};

const Signature& signature(Plugin plugin) { return kSignatures.at(static_cast<size_t>(plugin)); }

}  // namespace

std::string_view plugin_name(Plugin plugin) { return signature(plugin).name; }

std::optional<Plugin> find_plugin(std::string_view name) {
  const auto* found = std::ranges::find(kSignatures, name, &Signature::name);
  if (found == kSignatures.end()) return std::nullopt;
  return static_cast<Plugin>(found - kSignatures.begin());
}

std::optional<Plugin> as_plugin(const ir::Node& node) {
  if (!node.is(ir::Op::Other) || !node.domain.empty()) return std::nullopt;
  const auto plugin = find_plugin(node.op_type);
  if (!plugin || ir::find_function(node) != nullptr) return std::nullopt;
  const Signature& expected = signature(*plugin);
  const auto is_known = [&](const ir::Attribute& attribute) {
    return attribute.name.starts_with("plugin_") ||
           std::ranges::count(expected.attributes, attribute.name) > 0;
  };
  const bool fits = node.inputs().size() == expected.inputs &&
                    std::ranges::count(node.inputs(), nullptr) == 0 && node.outputs().size() == 1 &&
                    node.output() != nullptr && std::ranges::all_of(node.attributes, is_known);
  return fits ? plugin : std::nullopt;
}

}  // namespace onnxsmith::ops
