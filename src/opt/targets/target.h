// What the runtime that a file is written for can take.
#pragma once

#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "rewrite/rule.h"

namespace onnxsmith::opt {

namespace targets {
struct Table;
}

/// What a target asks of a quantized file.
struct QuantizedForm {
  /// No float computation between the first QuantizeLinear and the last DequantizeLinear.
  bool all_integer = false;
  /// Signed integers with a zero point of 0.
  bool symmetric = false;
  /// One scale for a whole tensor, weights included.
  bool per_tensor = false;
};

/// What rules took for granted, as warnings for the user.
using Assumptions = std::set<std::string>;

struct Target {
  std::string name = "onnx";
  /// Beside the common ones. Those of `Phase::Target` also run where optimization is off.
  std::vector<rewrite::Rule> rules;
  /// Common rules that work against it.
  std::vector<std::string> without;
  QuantizedForm quantized;
  /// Null for "onnx" and "onnxruntime".
  std::shared_ptr<const targets::Table> table;
  /// The rules fill it as they run.
  std::shared_ptr<Assumptions> assumptions = std::make_shared<Assumptions>();
};

/// `name` is that of a built-in target, or the path of a table in JSON. Throws for an unknown name
/// or a faulty table.
Target find_target(std::string_view name, std::string_view provider = "cpu");

/// Each rule that some target has, once.
std::vector<rewrite::Rule> rules_of_targets();

/// Something that keeps a model from loading in a target, or from computing correctly there.
struct Misfit {
  /// Null if it concerns the whole model, such as its opset or an input.
  const ir::Node* node = nullptr;
  /// "its input 1 must be constant"
  std::string reason;
};

/// In the order of the graph, subgraphs included. The model is inferred.
std::vector<Misfit> find_misfits(const Target& target, const ir::Model& model);

}  // namespace onnxsmith::opt
