// The names of a model's values, by which users find them.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <unordered_set>

#include "ir/model.h"

namespace onnxsmith::api::surgery {

/// In the graph or its subgraphs. An output's name finds its value. Throws, with the nearest names.
ir::Value& find_value(const ir::Graph& graph, const std::string& name);
ir::Node& find_node(const ir::Graph& graph, const std::string& name);

/// Gives each value a name, and no two the same new one.
class Names {
 public:
  explicit Names(const ir::Model& model);

  /// Throws if the name is empty, or a live value or output has it that is not `heir`'s.
  void reserve(const ir::Model& model, const std::string& name, const ir::Value* heir = nullptr);
  /// Names the values that are new since the last call.
  void complete(const ir::Model& model);
  /// An output of the model keeps its name when another value takes its place.
  void follow_outputs(ir::Model& model);

 private:
  std::string fresh(std::string_view stem);

  /// Every name that was ever used, so that only a repeated one needs a search.
  std::unordered_set<std::string> used_;
  size_t named_values_ = 0;
  size_t counter_ = 0;
};

}  // namespace onnxsmith::api::surgery
