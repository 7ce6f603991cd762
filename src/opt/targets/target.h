// What the runtime that a file is written for can take.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "rewrite/rule.h"

namespace onnxsmith::opt {

struct Target {
  std::string name = "onnx";
  /// Beside the common ones. Those of `Phase::Target` also run where optimization is off.
  std::vector<rewrite::Rule> rules;
  /// Common rules that work against it.
  std::vector<std::string> without;
};

/// Throws for an unknown name.
Target find_target(std::string_view name, std::string_view provider = "cpu");

/// Each rule that some target has, once.
std::vector<rewrite::Rule> rules_of_targets();

}  // namespace onnxsmith::opt
