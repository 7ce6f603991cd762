// Ways of writing a node that ONNX leaves open, and on which a table may insist.
#pragma once

#include <span>
#include <string_view>

#include "opt/targets/recipe.h"

namespace onnxsmith::opt::targets {

struct Form {
  /// As a table names it.
  std::string_view name;
  /// "it needs ..."
  std::string_view demand;
  std::vector<Op> operators;
  bool (*holds)(const Node& node) = nullptr;
  /// The rule that brings a node into the form. Without one, it is composed of other operators.
  std::string_view rule, summary;
  Written (*remedy)(const Draft& d) = nullptr;
};

std::span<const Form> forms();

/// The rule of each form, and `decompose_instance_norm`, for use without a table.
Rules form_rules();

}  // namespace onnxsmith::opt::targets
