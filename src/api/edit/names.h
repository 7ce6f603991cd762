#pragma once

#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"

namespace onnxsmith::api::editing {

/// New name -> old name.
using Aliases = std::map<std::string, std::string>;

/// The tensors of the main graph, by the names that users know.
class Names {
 public:
  explicit Names(const ir::Graph& graph, Aliases aliases = {});

  /// Null if there is none.
  ir::Value* find(const std::string& name) const;
  /// Throws, offering the nearest names, if there is none.
  ir::Value& at(const std::string& name) const;
  /// Each tensor's own name, once, for lists such as {"a, b", "c"}. Throws as `at` does.
  std::vector<std::string> resolve(std::span<const std::string> lists) const;

 private:
  void add(const std::string& name, ir::Value* value);
  bool is_known(const std::string& name) const;
  std::vector<std::string> split_list(const std::string& list) const;

  const ir::Graph& graph_;
  Aliases aliases_;
  std::vector<std::string> names_;
  std::unordered_map<std::string, ir::Value*> values_;
};

/// Without the spaces and the quotes around it.
std::string_view unquoted(std::string_view text);

}  // namespace onnxsmith::api::editing
