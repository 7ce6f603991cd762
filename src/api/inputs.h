// Changes to a model's inputs that a user asks for. The model is read but not yet inferred.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ir/model.h"

namespace onnxsmith::api {

/// Makes an overridable initializer a constant, and no longer an input.
void freeze(ir::Value& input);
void freeze_all(ir::Graph& graph);

/// Gives dynamic axes the sizes or names in `texts`, such as "x:1,3,224,224" or "batch=1". An axis
/// changes in every input that has it. Throws for what does not fit the model.
void fix_shapes(ir::Model& model, std::span<const std::string> texts);

/// An axis of fixed size, in one input or several, that has become a named symbol.
struct FreedAxis {
  sym::Expr symbol;
  int64_t was = 0;
  /// Set if it is free only on the way to another fixed size.
  std::optional<int64_t> becomes;
  /// Whether it is the first axis of an input.
  bool is_batch = false;

  const std::string& name() const { return symbol.as_symbol()->name; }
};

/// As `fix_shapes`, but a fixed axis may change too. The graph has yet to follow those that do.
/// `aliases` gives inputs a second name: alias -> name.
std::vector<FreedAxis> change_shapes(ir::Model& model, std::span<const std::string> texts,
                                     const std::map<std::string, std::string>& aliases);

/// Replaces symbols in the inputs' shapes, and in their declarations.
void bind_sizes(ir::Model& model, std::span<const sym::Binding> bindings);

/// After inference: declares the outputs' sizes that have become known or were renamed.
void declare_output_sizes(ir::Model& model);

}  // namespace onnxsmith::api
