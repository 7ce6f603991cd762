#include "io/module_path.h"

#include <algorithm>

#include "base/error.h"
#include "io/metadata.h"

namespace onnxsmith::io {
namespace {

using Path = std::vector<std::string>;

Path parts_of(std::string_view text, char separator) {
  Path parts;
  for (const std::string_view part : split(text, separator)) {
    if (!part.empty()) parts.emplace_back(part);
  }
  return parts;
}

/// "['', 'layer1', 'layer1.0', 'conv2d']": each enclosing module's full name, then the operation's.
Path from_scopes(std::string_view list) {
  const std::vector<std::string_view> pieces = split(list, '\'');
  // Nodes that PyTorch's own passes add have a placeholder.
  if (pieces.size() < 5 || pieces[pieces.size() - 4].starts_with("_empty_nn_module_stack"))
    return {};
  return parts_of(pieces[pieces.size() - 4], '.');
}

Path from_name(std::string_view name) {
  Path scopes = parts_of(name, '/');
  if (!scopes.empty()) scopes.pop_back();
  Path path;
  for (const std::string& scope : scopes) {
    // The tracer names a numbered child after its parents again: "layer1/layer1.0".
    const Path parts = parts_of(scope, '.');
    size_t repeated = std::min(path.size(), std::max<size_t>(parts.size(), 1) - 1);
    while (!std::equal(parts.begin(), parts.begin() + repeated, path.end() - repeated)) --repeated;
    path.insert(path.end(), parts.begin() + repeated, parts.end());
  }
  return path;
}

}  // namespace

Path module_path(const ir::Node& node) {
  if (node.origin && !node.origin->module.empty()) return parts_of(node.origin->module, '.');
  try {
    for (const auto& [key, value] : metadata_of(node)) {
      if (key == "pkg.torch.onnx.name_scopes") return from_scopes(value);
    }
  } catch (const Error&) {
    return from_name(node.name);  // Runtimes never read this metadata, so it may be malformed.
  }
  return from_name(node.name);
}

}  // namespace onnxsmith::io
